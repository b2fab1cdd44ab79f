"""Tensors as kernels take them."""

import numpy as np
from torch import Tensor


def as_table(tensor: Tensor) -> np.ndarray:
    """A tensor's memory as a contiguous 2-D array, one row a Gaussian."""
    return tensor.detach().contiguous().flatten(1).numpy()


def as_points(tensor: Tensor) -> np.ndarray:
    """[..., 3] as contiguous float32 [N, 3]."""
    return as_table(tensor.reshape(-1, 3).float())
