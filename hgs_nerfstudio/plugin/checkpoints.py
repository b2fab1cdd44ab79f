"""Checkpoint files: nerfstudio's names and keys, written atomically, and readable without unpickling any code."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hgs_nerfstudio import storage
from hgs_nerfstudio.errors import HgsError, reading

FOLDER = "nerfstudio_models"


def _plain(value: Any) -> Any:
    """Schedulers leave NumPy scalars behind, which torch's safe loader refuses."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def save_state(path: Path, state: dict, staging: Path | None = None) -> None:
    with storage.atomic(path, staging) as draft:
        try:
            torch.save(_plain(state), draft)
        except RuntimeError as error:  # How torch reports a full disk.
            raise OSError(str(error).partition("\n")[0]) from error


def read_state(path: Path) -> dict:
    with reading(path, "It is damaged or cut short; use an earlier copy.", RuntimeError, pickle.UnpicklingError):
        return torch.load(path, map_location="cpu", weights_only=True)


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


def find_checkpoint(folder: Path, step: int | None = None) -> Path:
    """The latest, or that of `step`, in a run's folder or in its folder of checkpoints."""
    found = _by_step(folder) or _by_step(folder / FOLDER)
    if not found or (step is not None and step not in found):
        which = "" if step is None else f" of step {step}"
        raise HgsError(f"{folder} holds no checkpoint{which}. Give a run that has saved one, or train anew.")
    return found[max(found) if step is None else step]
