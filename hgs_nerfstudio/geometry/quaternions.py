"""Quaternions as [..., 4] tensors: w, x, y, z."""

import torch
import torch.nn.functional as F
from torch import Tensor


def multiply(first: Tensor, second: Tensor) -> Tensor:
    a, u, b, v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    return torch.cat([a * b - (u * v).sum(-1, keepdim=True), a * v + b * u + torch.linalg.cross(u, v)], dim=-1)


def facing(normals: Tensor) -> Tensor:
    """The shortest turns that lay z along unit `normals`, either way round. A zero normal gives no turn."""
    x, y, z = normals.where(normals[..., 2:] >= 0, -normals).unbind(-1)
    return F.normalize(torch.stack([1 + z, -y, x, torch.zeros_like(z)], dim=-1), dim=-1)
