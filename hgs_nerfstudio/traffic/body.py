"""The Gaussians that an actor starts from. Their second half mirrors their first, row by row."""

import math

import numpy as np
import torch
from scipy.spatial import KDTree

from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.traffic.actor import VEHICLE_WIDTH
from hgs_nerfstudio.traffic.tracks import Candidate

# In metres: the closest that Gaussians start, and how far a guessed one keeps from what the lidar found.
MIN_SPACING, SCANNED_WITHIN = 0.02, 0.3
# A lidar has shown a cyclist's or a walker's whole shape with this many returns.
WHOLLY_SCANNED = 300
SIZE_SHARE = 0.6
SCANNED_OPACITY, SHELL_OPACITY, FILLING_OPACITY = 0.6, 0.6, 0.05
# A car is a vehicle lower than this. Above its waist, a share of its height, it narrows to a roof of these shares of
# its length and width.
CAR_HEIGHT, WAIST, ROOF = 1.85, 0.6, np.array([0.5, 0.8])
# Usual sizes in metres, of a car and of a cyclist.
CAR, CYCLIST = np.array([4.4, 1.8, 1.5]), np.array([1.8, 0.9, 1.85])
# The corners of a car's wheels, body and roof, as shares of its size from the middle of its floor.
HULL = np.array(
    [
        [x * ahead, y * left, z]
        for x, y, z in ((0.33, 0.5, 0), (0.5, 0.48, 0.2), (0.5, 0.48, WAIST), (*ROOF / 2, 1))
        for ahead in (-1, 1)
        for left in (-1, 1)
    ]
)


def _area(size: np.ndarray) -> float:
    """Of its sides and its top."""
    return float(2 * (size[0] + size[1]) * size[2] + size[0] * size[1])


def _left_half(size: np.ndarray, spacing: float) -> list[np.ndarray]:
    """Marks along each axis, in shares of its half size."""
    length, width, height = np.ceil(size / spacing).astype(int)
    return [
        np.linspace(-1, 1, length + 1),
        np.linspace(1, 0, width // 2 + 1, endpoint=False),
        np.linspace(-1, 1, height + 1),
    ]


def _grid(*marks: np.ndarray) -> np.ndarray:
    return np.stack(np.meshgrid(*marks), axis=-1).reshape(-1, 3)


def _shell(size: np.ndarray, spacing: float) -> np.ndarray:
    x, y, z = _left_half(size, spacing)
    points = np.vstack([_grid(x[[0, -1]], y, z), _grid(x[1:-1], y[:1], z), _grid(x[1:-1], y[1:], z[-1:])])
    if size[2] < CAR_HEIGHT:
        above_waist = (((points[:, 2:] + 1) / 2 - WAIST) / (1 - WAIST)).clip(0)
        points[:, :2] *= 1 - (1 - ROOF) * np.sqrt(above_waist)
    return points * size / 2


def _filling(size: np.ndarray, count: int) -> np.ndarray:
    """Thickest about the upright axis, where a rider is."""
    rng = np.random.default_rng(0)
    return np.c_[rng.triangular(-1, 0, 1, count), rng.triangular(0, 0, 1, count), rng.uniform(-1, 1, count)] * size / 2


def _thinned(points: np.ndarray, spacing: float, most: int) -> np.ndarray:
    """One from each cell. The cells that hold the most come first, since strays are alone in theirs."""
    _, rows, counts = np.unique(np.floor(points / spacing), axis=0, return_index=True, return_counts=True)
    return points[rows[np.argsort(-counts, kind="stable")[:most]]]


def body_of(candidate: Candidate, pixel: float, budget: int) -> Gaussians:
    """Grey, and about `budget` at most. `pixel` is the least that one covered of it, in metres."""
    size, folded = candidate.size, candidate.returns.copy()
    folded[:, 1] = np.abs(folded[:, 1])
    spacing = max(MIN_SPACING, pixel, math.sqrt(_area(size) / budget))
    count = max(1, round(_area(size) / spacing**2 / 2))
    scanned = _thinned(folded, spacing, count)
    if size[1] >= VEHICLE_WIDTH:
        guessed, opacity = _shell(size, spacing), SHELL_OPACITY
    else:
        guessed, opacity = _filling(size, count * (len(folded) < WHOLLY_SCANNED)), FILLING_OPACITY
    guessed = guessed[KDTree(scanned).query(guessed)[0] > SCANNED_WITHIN]
    half = np.vstack([scanned, guessed])
    means = torch.from_numpy(np.vstack([half, half * [1, -1, 1]])).float()
    opacities = torch.tensor(([SCANNED_OPACITY] * len(scanned) + [opacity] * len(guessed)) * 2)
    return Gaussians(
        means,
        torch.full_like(means, math.log(SIZE_SHARE * spacing)),
        torch.eye(1, 4).repeat(len(means), 1),
        opacities.logit()[:, None],
        torch.zeros_like(means),
        torch.zeros(len(means), 0, 3),
    )
