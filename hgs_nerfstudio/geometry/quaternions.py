"""Quaternions, whose order is always w, x, y, z."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor


def from_matrix(rotation: np.ndarray) -> np.ndarray:
    """[..., 3, 3] to [..., 4]."""
    return Rotation.from_matrix(rotation).as_quat(scalar_first=True)


def to_matrix(quaternion: ArrayLike) -> np.ndarray:
    """[..., 4], of any length, to [..., 3, 3]."""
    return Rotation.from_quat(quaternion, scalar_first=True).as_matrix()


def multiply(first: Tensor, second: Tensor) -> Tensor:
    a, u, b, v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    return torch.cat([a * b - (u * v).sum(-1, keepdim=True), a * v + b * u + torch.linalg.cross(u, v)], dim=-1)


def facing(normals: Tensor) -> Tensor:
    """The shortest turns that lay z along unit `normals`, either way round. A zero normal gives no turn."""
    x, y, z = normals.where(normals[..., 2:] >= 0, -normals).unbind(-1)
    return F.normalize(torch.stack([1 + z, -y, x, torch.zeros_like(z)], dim=-1), dim=-1)
