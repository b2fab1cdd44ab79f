"""Rectangles on the ground, and whether they overlap."""

from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.poses import unit


class Footprints(NamedTuple):
    """Each field is [..., 2], and they broadcast."""

    centres: np.ndarray
    headings: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def under(poses: np.ndarray, size: np.ndarray) -> "Footprints":
        """Boxes at [..., 4, 4] poses."""
        return Footprints(poses[..., :2, 3], unit(poses[..., :2, 0]), size[:2])

    def _axes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.headings, self.headings[..., ::-1] * [-1, 1]

    def _reach(self, direction: np.ndarray) -> np.ndarray:
        along, across = (np.abs((axis * direction).sum(-1)) for axis in self._axes())
        return (self.sizes[..., 0] * along + self.sizes[..., 1] * across) / 2

    def overlap(self, other: "Footprints") -> np.ndarray:
        """They do unless a side of one of them separates them."""
        is_apart = [
            np.abs(((self.centres - other.centres) * axis).sum(-1)) > self._reach(axis) + other._reach(axis)
            for axis in (*self._axes(), *other._axes())
        ]
        return ~np.any(is_apart, axis=0)
