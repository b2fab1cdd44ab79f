"""Training state on disk: written atomically, and read without unpickling any code."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.runtime import storage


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


def read_state(path: Path, lazily: bool = False) -> dict:
    """`lazily` maps the file, so that only the tensors that are used get read."""
    with reading(path, "It is damaged or cut short; use an earlier copy.", RuntimeError, pickle.UnpicklingError):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=lazily)


def encoded_tensors(tensors: Mapping[str, torch.Tensor]) -> bytes:
    """A safetensors file. Its own save_file keeps the file from other users, and has its own error for a full disk."""
    return safetensors.torch.save({key: value.detach().cpu().contiguous() for key, value in tensors.items()})


def save_tensors(path: Path, tensors: Mapping[str, torch.Tensor], staging: Path | None = None) -> None:
    with storage.atomic(path, staging) as draft:
        draft.write_bytes(encoded_tensors(tensors))


def read_tensors(path: Path, remedy: str) -> dict[str, torch.Tensor]:
    with reading(path, remedy, safetensors.SafetensorError):
        return safetensors.torch.load_file(path)
