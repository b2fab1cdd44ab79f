"""Where a place lies from a recorded drive."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.poses import unit

# Headings within 30° of each other, either way round, are of one road.
SAME_ROAD_COSINE = np.cos(np.radians(30))


class Gap(NamedTuple):
    along: float
    aside: float
    """Square to the road: across it, or above it."""


class Route:
    def __init__(self, positions: np.ndarray, headings: np.ndarray) -> None:
        """Both are [N, 3], in any order."""
        self._tree, self._headings = KDTree(positions), headings

    def gap(self, position: np.ndarray, heading: np.ndarray) -> Gap:
        """From the nearest recorded position."""
        distance, nearest = self._tree.query(position)
        road = self._headings[nearest]
        cosine = road @ heading
        # On a bend, the line between two places in one lane runs midway between their headings.
        if abs(cosine) > SAME_ROAD_COSINE:
            road = unit(road + np.sign(cosine) * heading)
        along = abs(float((position - self._tree.data[nearest]) @ road))
        return Gap(along, float(np.sqrt(max(distance**2 - along**2, 0))))
