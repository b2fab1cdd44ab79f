"""A 3D box around an object."""

from itertools import product
from typing import NamedTuple

import numpy as np

_UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


class Box(NamedTuple):
    pose: np.ndarray
    """[4, 4] box to world: from its centre, x ahead, y left and z up."""
    size: np.ndarray
    """[3] length, width and height"""

    @property
    def centre(self) -> np.ndarray:
        return self.pose[:3, 3]

    def corners(self) -> np.ndarray:
        """[8, 3] in the world."""
        return (_UNIT_CORNERS * self.size) @ self.pose[:3, :3].T + self.centre

    def local(self, points: np.ndarray) -> np.ndarray:
        """[..., 3] world points in the box's own frame."""
        return (points - self.centre) @ self.pose[:3, :3]

    def contains(self, points: np.ndarray) -> np.ndarray:
        return (np.abs(self.local(points)) <= self.size / 2).all(-1)

    def with_margin(self, share: float) -> "Box":
        """Larger on every side by this share of its height."""
        return self._replace(size=self.size + 2 * share * self.size[2])
