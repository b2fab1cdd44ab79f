"""Checkpoint files, under nerfstudio's names, and where things are in one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hgs_nerfstudio.errors import HgsError, check_format
from hgs_nerfstudio.runtime.tensor_files import read_state, save_state

FOLDER = "nerfstudio_models"
FORMAT_VERSION = 2
# Keys of the pipeline's state: what the pipeline and the model keep besides parameters, and the parameters' prefixes.
PIPELINE_EXTRAS, MODEL_EXTRAS = "_extra_state", "_model._extra_state"
GAUSSIANS, EXPOSURE = "_model.gauss_params.", "_model.exposure."


def by_step(folder: Path) -> dict[int, Path]:
    names = (re.fullmatch(r"step-(\d+)\.ckpt", path.name) for path in folder.glob("*.ckpt"))
    return {int(name[1]): folder / name[0] for name in names if name}


def save_checkpoint(folder: Path, state: dict, only_latest: bool) -> None:
    # A street that has taken no step is at step −1, which nerfstudio could not read from a name.
    path = folder / f"step-{max(0, state['step']):09d}.ckpt"
    # nerfstudio's commands parse every name in the folder, so the unfinished file lies outside it.
    save_state(path, state, staging=folder.parent)
    for step, older in by_step(folder).items() if only_latest else ():
        if step < state["step"]:
            older.unlink()


def find_checkpoint(folder: Path, step: int | None = None) -> Path:
    """The latest, or that of `step`, in a run's folder or in its folder of checkpoints."""
    found = by_step(folder) or by_step(folder / FOLDER)
    if not found or (step is not None and step not in found):
        which = "" if step is None else f" of step {step}"
        raise HgsError(f"{folder} holds no checkpoint{which}. Give a run that has saved one, or train anew.")
    return found[max(found) if step is None else step]


def format_of(pipeline_state: Mapping[str, Any], source: object) -> int:
    if PIPELINE_EXTRAS not in pipeline_state:
        raise HgsError(f"{source} is not from hybrid-gs. Load one of its own runs.")
    version = pipeline_state[PIPELINE_EXTRAS]["format_version"]
    check_format(source, version, FORMAT_VERSION)
    return version


def read_checkpoint(path: Path, lazily: bool = False) -> dict:
    state = read_state(path, lazily)
    format_of(state.get("pipeline", {}) if isinstance(state, dict) else {}, path)
    return state
