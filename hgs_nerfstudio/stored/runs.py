"""From a run's checkpoint to its recording and its street."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.enhancer.pseudo_views import PseudoViews
from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.scene import generated_masks, imported
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored import format_1
from hgs_nerfstudio.stored.checkpoints import (
    EXPOSURE,
    FORMAT_VERSION,
    GAUSSIANS,
    MODEL_EXTRAS,
    PIPELINE_EXTRAS,
    format_of,
)
from hgs_nerfstudio.stored.recording_json import encode_recording
from hgs_nerfstudio.stored.scene_files import recording_at
from hgs_nerfstudio.street.blocks import Blocks
from hgs_nerfstudio.street.exposure import Exposure
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.street import Look, Street
from hgs_nerfstudio.traffic.actor import Actor

State = Mapping[str, Any]
"""The pipeline's part of a checkpoint."""


def shrinkage_of(manager_options: Any) -> float:
    """By how much the data manager's options shrink every image."""
    return (
        getattr(manager_options.dataparser, "downscale_factor", None) or 1
    ) / manager_options.camera_res_scale_factor


def _data_of(run: Path, manager_options: Any) -> Path:
    if (run / imported.FOLDER).is_dir():
        return run / imported.FOLDER
    # nuscenes-data has a scene's name there, and its folder in an option of its own.
    data = Path(manager_options.data)
    return data if data.exists() else getattr(manager_options.dataparser, "data_dir", data)


def stored_recording(state: State, run: Path, manager_options: Any, read_unsettled: Callable[[], Scene]) -> Recording:
    """The frames that a run was trained on, with their files at the options' `data`, and at the options' size.

    `read_unsettled` gives the scene as its files have it, which only format 1 needs.
    """
    shrinkage = shrinkage_of(manager_options)
    if format_of(state, run) == 1:
        return format_1.migrated_recording(state, read_unsettled(), run, shrinkage)
    extras, masks = state[PIPELINE_EXTRAS], run / generated_masks.FOLDER
    recording = recording_at(extras["recording"], Path(extras["scene_root"]), _data_of(run, manager_options), masks)
    return replace(recording, scene=recording.scene.mapped(lambda frame: frame.shrunk(shrinkage / extras["shrinkage"])))


def in_current_format(state: State, recording: Recording, model_options: Any) -> State:
    is_old = format_of(state, "The checkpoint") == 1
    return format_1.migrated_pipeline(state, recording, model_options) if is_old else state


def stored_street(
    state: State,
    recording: Recording,
    device: torch.device,
    photo: Callable[[int], Photo],
    load_enhancer: Callable[[], Enhancer | None],
) -> Street:
    """`state` is in the current format."""
    extras, exposure = state[MODEL_EXTRAS], None
    if f"{EXPOSURE}gains" in state:
        exposure = Exposure.restored(extras["sensor_of"], state[f"{EXPOSURE}gains"], state[f"{EXPOSURE}shading"])
    blocks = extras.get("blocks") and Blocks(**extras["blocks"])
    gaussians = Gaussians(*(state[GAUSSIANS + name] for name in Gaussians._fields))
    with reading(Path("the checkpoint"), "It is damaged; use an earlier copy."):
        gaussians.check_shapes(len(extras["ledger"]["parts"]))
    return Street(
        recording,
        gaussians,
        extras["ledger"]["parts"],
        extras["ground"] and Ground(**extras["ground"]).to(device),
        exposure and exposure.to(device),
        Look(**extras["look"]),
        extras["inverse_depths"],
        photo,
        load_enhancer,
        [Actor.restored(stored).to(device) for stored in extras.get("actors", ())],
        [Carriageway.restored(**stored) for stored in extras.get("carriageways", ())],
        extras["step"] + 1,
        blocks,
        device,
    )


def street_extras(street: Street, actors: Sequence[Actor]) -> dict[str, Any]:
    """What a checkpoint holds of a street, besides its Gaussians, their parts and its exposure."""
    return {
        "ground": street.ground and street.ground.stored(),
        "carriageways": [carriageway.stored() for carriageway in street.carriageways],
        "actors": [actor.stored() for actor in actors],
        "inverse_depths": dict(street.inverse_depths),
        "look": street.look._asdict(),
        "sensor_of": street.exposure and street.exposure.sensor_of,
        "blocks": street.blocks and street.blocks._asdict(),
    }


def pipeline_extras(recording: Recording, manager_options: Any, pseudo_views: PseudoViews) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "recording": encode_recording(recording),
        "scene_root": str(recording.scene.root.resolve()),
        "shrinkage": shrinkage_of(manager_options),
        "pseudo_views": pseudo_views.stored(),
    }


def state_to_render(street: Street, manager_options: Any) -> State:
    """For a street that no training holds, and so with nothing that only training needs."""
    ledger = {"parts": street.parts, "reach": torch.zeros(1).expand(len(street.parts))}
    progress = {"step": street.steps - 1, "total_steps": street.steps, "ledger": ledger}
    exposure = street.exposure.state_dict(prefix=EXPOSURE) if street.exposure else {}
    return {
        PIPELINE_EXTRAS: pipeline_extras(street.recording, manager_options, PseudoViews()),
        MODEL_EXTRAS: street_extras(street, street.actors) | progress,
        **{GAUSSIANS + name: values for name, values in street.gaussians._asdict().items()},
        **exposure,
    }
