"""Tensors that lie in temporary files, so that only the rows in use take memory."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.runtime import storage


def spooled(parts: Iterable[Tensor], folder: Path) -> Tensor:
    """As `torch.cat`, with its file in this folder. The file goes when the tensor does."""
    with storage.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            count = 0
            for part in parts:
                file.write(part.contiguous().numpy().ravel().data)
                count += len(part)
            file.flush()
            shape, kind = (count, *part.shape[1:]), part.numpy().dtype
            # An empty file cannot be mapped.
            return torch.from_numpy(np.memmap(file, kind, "c", shape=shape) if file.tell() else np.empty(shape, kind))
