"""Tensors as kernels take them."""

import numpy as np
from torch import Tensor


def as_table(tensor: Tensor) -> np.ndarray:
    """A tensor's memory as a contiguous 2-D array, one row a Gaussian."""
    return tensor.detach().contiguous().flatten(1).numpy()
