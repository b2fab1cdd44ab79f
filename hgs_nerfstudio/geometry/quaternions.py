"""Quaternions as [..., 4] tensors: w, x, y, z."""

import torch
import torch.nn.functional as F
from torch import Tensor


def multiply(first: Tensor, second: Tensor) -> Tensor:
    a, u, b, v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    return torch.cat([a * b - (u * v).sum(-1, keepdim=True), a * v + b * u + torch.linalg.cross(u, v)], dim=-1)


def facing(normals: Tensor, quats: Tensor | None = None) -> Tensor:
    """`quats`, or no rotation, turned the shortest way until the third axis lies along `normals`, either way round."""
    quats = normals.new_tensor([[1, 0, 0, 0]]) if quats is None else F.normalize(quats, dim=-1)
    w, x, y, z = quats.unbind(-1)
    axis = torch.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], dim=-1)
    cosine = (axis * normals).sum(-1, keepdim=True)
    turn = torch.cat([1 + cosine.abs(), torch.linalg.cross(axis, normals.where(cosine >= 0, -normals))], dim=-1)
    return multiply(F.normalize(turn, dim=-1), quats)
