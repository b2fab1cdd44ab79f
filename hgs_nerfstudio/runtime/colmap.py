"""pycolmap, imported safely. Take it from here alone."""

# pycolmap carries a zlib of its own. Loaded before the system's, it corrupts the heap when Pillow next writes a PNG.
import zlib  # noqa: F401
from typing import TYPE_CHECKING

import pycolmap

if TYPE_CHECKING:
    import torch

pycolmap.logging.minloglevel = 2

__all__ = ["gpu_index", "pycolmap", "uses_gpu"]


def uses_gpu(device: "torch.device") -> bool:
    """Left to itself, a pycolmap with CUDA takes every card, and crashes where it sees none."""
    return device.type == "cuda" and pycolmap.has_cuda


def gpu_index(device: "torch.device") -> str:
    return str(device.index or 0)
