"""How high the cameras are, and from that the scale of a scene that gives none. Nothing here needs metres."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.world import upright_rotation
from hgs_nerfstudio.runtime.console import say

# In metres: of a car's camera above the road, and of a street's typical point from the cameras.
USUAL_CAMERA_HEIGHT, USUAL_DISTANCE = 1.7, 12.0
MAX_SAMPLES = 400_000
# A point is under the path if it lies to the side by less than this many times its drop.
MAX_ASIDE = 1.3
MIN_POINTS = 10
# Drops are counted in levels of this share, and the points of one surface lie within SURFACE_LEVELS of its own.
LEVEL, SURFACE_LEVELS = 0.04, 2
# A level may be the road's if it has this share of the best one's votes.
NEARLY_BEST = 0.7
# There is a road if this share of the cameras vote for one level, and this share of the points below lie at it.
MIN_VOTES, MIN_ON_SURFACE = 0.15, 0.3


def sampled(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // MAX_SAMPLES + 1]


def _votes(levels: np.ndarray, voters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level, and how many cameras have a point at it or next to it: one textured spot cannot outvote the road."""
    ballots = np.stack([np.add.outer(levels, [-1, 0, 1]).ravel(), voters.repeat(3)])
    return np.unique(np.unique(ballots, axis=1)[0], return_counts=True)


def camera_height(cameras: Sequence[Camera], points: np.ndarray) -> float | None:
    """How far below the cameras one surface runs along most of their way; None if there is none."""
    upright = upright_rotation(cameras)
    path, points = np.stack([camera.position for camera in cameras]) @ upright.T, sampled(points) @ upright.T
    aside, nearest = KDTree(path[:, :2]).query(points[:, :2])
    drops = path[nearest, 2] - points[:, 2]
    is_below = aside < MAX_ASIDE * drops
    if is_below.sum() < MIN_POINTS:
        return None
    drops = drops[is_below]
    levels = np.round(np.log(drops) / LEVEL).astype(int)
    voted, votes = _votes(levels, nearest[is_below])
    candidates = voted[votes >= NEARLY_BEST * votes.max()]
    fullest = max(candidates, key=lambda level: (np.abs(levels - level) <= 1).sum())
    is_on_surface = np.abs(levels - fullest) <= SURFACE_LEVELS
    if votes.max() < MIN_VOTES * len(path) or is_on_surface.mean() < MIN_ON_SURFACE:
        return None
    return float(np.median(drops[is_on_surface]))


def estimate_scale(cameras: Sequence[Camera], points: np.ndarray) -> float:
    """The metres in one unit of the cameras and points."""
    height = camera_height(cameras, points)
    if height is not None:
        scale, basis = (
            USUAL_CAMERA_HEIGHT / height,
            f"its cameras are taken to be {USUAL_CAMERA_HEIGHT} m above the road",
        )
    else:
        distance = float(np.median(KDTree([camera.position for camera in cameras]).query(sampled(points))[0]))
        scale = USUAL_DISTANCE / max(distance, 1e-9)
        basis = f"its typical point is taken to be {USUAL_DISTANCE:.0f} m from the cameras"
    say(f"The scene gives no metric scale, so {basis}. street-data --metres-per-unit sets the true one.")
    return scale
