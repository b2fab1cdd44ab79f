"""A cloud of coloured points."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Cloud(NamedTuple):
    points: Tensor
    """[N, 3]"""
    colours: Tensor
    """[N, 3] uint8"""
    normals: Tensor
    """[N, 3] zero where unknown"""

    @staticmethod
    def plain(points: np.ndarray, colours: np.ndarray) -> "Cloud":
        positions = torch.from_numpy(points).float()
        return Cloud(positions, torch.from_numpy(colours), torch.zeros_like(positions))

    def select(self, rows: Tensor) -> "Cloud":
        return Cloud(*(column[rows] for column in self))

    def thinned(self, max_points: int) -> "Cloud":
        """At random, and the same way each time."""
        if len(self.points) <= max_points:
            return self
        rows = np.random.default_rng(0).choice(len(self.points), max_points, replace=False)
        return self.select(torch.from_numpy(np.sort(rows)))
