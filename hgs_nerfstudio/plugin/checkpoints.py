"""Checkpoint files, under nerfstudio's names."""

import re
from pathlib import Path

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.tensor_files import save_state

FOLDER = "nerfstudio_models"


def _by_step(folder: Path) -> dict[int, Path]:
    names = (re.fullmatch(r"step-(\d+)\.ckpt", path.name) for path in folder.glob("*.ckpt"))
    return {int(name[1]): folder / name[0] for name in names if name}


def save_checkpoint(folder: Path, state: dict, only_latest: bool) -> None:
    path = folder / f"step-{state['step']:09d}.ckpt"
    # nerfstudio's commands parse every name in the folder, so the unfinished file lies outside it.
    save_state(path, state, staging=folder.parent)
    for older in _by_step(folder).values() if only_latest else ():
        if older != path:
            older.unlink()


def stopped_before_saving(folder: Path) -> bool:
    run = folder.parent if folder.name == FOLDER else folder
    return (run / "config.yml").is_file() and not _by_step(run / FOLDER)


def find_checkpoint(folder: Path, step: int | None = None) -> Path:
    """The latest, or that of `step`, in a run's folder or in its folder of checkpoints."""
    found = _by_step(folder) or _by_step(folder / FOLDER)
    if not found or (step is not None and step not in found):
        which = "" if step is None else f" of step {step}"
        raise HgsError(f"{folder} holds no checkpoint{which}. Give a run that has saved one, or train anew.")
    return found[max(found) if step is None else step]
