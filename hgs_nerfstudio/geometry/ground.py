"""The ground as a height field."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Ground(NamedTuple):
    heights: Tensor
    """[X, Y] in cells; NaN away from the drive"""
    axes: Tensor
    """[3, 3] the grid's x, y and up as rows, in the world"""
    origin: Tensor
    cell: float
    """The side of a cell, in world units."""

    def to(self, device: torch.device) -> "Ground":
        return Ground(self.heights.to(device), self.axes.to(device), self.origin.to(device), self.cell)

    def measure(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Each world point's height above the ground, NaN off the grid, and the ground's normal there."""
        local = (points - self.origin) @ self.axes.T / self.cell
        # The grid's border is all NaN, so clamping marks whatever lies outside.
        x, y = (local[:, axis].nan_to_num().clamp(0, self.heights.shape[axis] - 1.5) for axis in (0, 1))
        stride = self.heights.shape[1]
        first, across, along = x.long() * stride + y.long(), x.frac(), y.frac()
        a, b, c, d = (self.heights.take(first + step) for step in (0, 1, stride, stride + 1))
        near, far = a.lerp(b, along), c.lerp(d, along)
        normals = torch.stack([near - far, (a - b).lerp(c - d, across), torch.ones_like(a)], dim=1)
        return (local[:, 2] - near.lerp(far, across)) * self.cell, F.normalize(normals, dim=1) @ self.axes
