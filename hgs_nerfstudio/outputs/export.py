"""A street as standard splat PLYs: one for what stands still, and one for each actor."""

from pathlib import Path
from typing import NamedTuple

import torch

from hgs_nerfstudio.geometry.world import scaling
from hgs_nerfstudio.outputs.labels import describe_trajectories
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.splats.export import transformed, write_splat_ply
from hgs_nerfstudio.splats.start import Part, is_invented

TRAJECTORIES = "trajectories.json"


class Contents(NamedTuple):
    sky: bool
    invented: bool
    traffic: bool


def _write_street(path: Path, run: Run, contents: Contents) -> None:
    parts = run.street.parts.cpu()
    is_kept = ((parts != Part.SKY) | contents.sky) & (~is_invented(parts) | contents.invented)
    write_splat_ply(path, run.gaussians().select(is_kept), is_invented(parts[is_kept]))


def export_street(run: Run, path: Path, contents: Contents, overwrite: bool) -> None:
    folder, to_dataset = path.with_name(f"{path.stem}-actors"), run.street.recording.from_dataset.inverse()
    files = {actor: folder / f"{actor.number}.ply" for actor in run.street.actors if contents.traffic}
    planned = [path, *files.values(), *([folder / TRAJECTORIES] if files else [])]
    key = storage.digest(run.fingerprint(enhance=False), contents)
    outputs = Outputs(path.parent, dict.fromkeys(planned, key), overwrite, run.inputs)
    outputs.discard_outdated_companions()
    if not outputs.is_current(path):
        with outputs.writing(path, is_precious=True) as draft:
            _write_street(draft, run, contents)
    for actor, file in files.items():
        with outputs.writing(file, describes=[path]) as draft:
            gaussians = transformed(actor.gaussians, scaling(to_dataset.scale))
            write_splat_ply(draft, gaussians, torch.zeros(len(gaussians.means)))
    if files:
        names = {actor: file.name for actor, file in files.items()}
        outputs.write(folder / TRAJECTORIES, describe_trajectories(names, to_dataset), describes=[path])
        say(f"Its {len(files)} actors are in {folder}.")
