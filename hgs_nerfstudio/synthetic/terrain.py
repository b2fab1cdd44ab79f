"""The shape of the generated street, in metres: x along it, y to the left, z up."""

from typing import NamedTuple

import numpy as np
from numba import njit

LANE_WIDTH = 3.2
ROAD_HALF_WIDTH = 1.5 * LANE_WIDTH + 0.4
SIDE_ROAD_HALF_WIDTH = 3.5
HILL_LENGTH = 60.0


class Terrain(NamedTuple):
    curve: float = 0.0
    """1 / radius at the start; positive bends left."""
    climb: float = 0.0
    """The steepest gradient of its hills."""
    camber: float = 0.0
    """The fall from the crown to each side."""
    crossing: float = 1e6
    """Where along x a side road crosses."""
    has_ground: bool = True


@njit(cache=True)
def centre_line(terrain: Terrain, x: float) -> float:
    return 0.5 * terrain.curve * x * x


@njit(cache=True)
def ground_height(terrain: Terrain, x: float, y: float) -> float:
    aside = min(abs(y - centre_line(terrain, x)), ROAD_HALF_WIDTH)
    return terrain.climb * HILL_LENGTH * np.sin(x / HILL_LENGTH) - terrain.camber * aside


def place(terrain: Terrain, along: float, left: float, up: float = 0.0) -> np.ndarray:
    """The world point at a place given relative to the road."""
    y = centre_line(terrain, along) + left
    return np.array([along, y, ground_height(terrain, along, y) + up])
