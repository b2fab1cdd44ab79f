"""Which frames to compare with which, without looking at all pairs."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.track import Track

# Turning the view by a radian counts as much as moving this many frames along.
TURN_IN_FRAMES = 12.0
# One source frame is sought for each of these angles, in degrees, between its rays and the reference's.
SOURCE_PARALLAXES = (0.9, 0.9, 2.0, 4.0)


def _places(cameras: Sequence[Camera]) -> np.ndarray:
    """Position and direction as one point, in units of the mean spacing between frames."""
    positions = np.stack([camera.position for camera in cameras])
    spacing = max(Track(cameras).extent(), 1e-12) / len(cameras)
    return np.hstack([positions / spacing, TURN_IN_FRAMES * np.stack([camera.rotation[:, 2] for camera in cameras])])


def keyframes(cameras: Sequence[Camera]) -> list[int]:
    """One frame from each place: those of a standing car repeat a view and give no parallax."""
    places, kept = _places(cameras), []
    tree, covered = KDTree(places), np.zeros(len(cameras), bool)
    for index, place in enumerate(places):
        if not covered[index]:
            kept.append(index)
            covered[tree.query_ball_point(place, 0.3)] = True
    return kept


def nearest_frames(cameras: Sequence[Camera], count: int) -> np.ndarray:
    """[N, at most count] the other frames that stand nearest and look the same way, nearest first."""
    places = _places(cameras)
    return KDTree(places).query(places, list(range(2, min(count + 1, len(cameras)) + 1)))[1]


def match_pairs(cameras: Sequence[Camera]) -> list[tuple[int, int]]:
    """Next-door frames, which match well, and further ones, which triangulate well."""
    pairs = set()
    for index, others in enumerate(nearest_frames(cameras, 8).tolist()):
        pairs |= {(min(index, other), max(index, other)) for other in others[:4] + others[6:]}
    return sorted(pairs)


def stereo_sources(reference: Camera, candidates: Sequence[Camera], points: np.ndarray) -> list[int]:
    """The candidates that see the reference's sparse `points` from the most useful angles."""
    directions, merits, parallaxes = unit(points - reference.position), [], []
    for camera in candidates:
        offsets = points - camera.position
        x, y, z = (offsets @ camera.rotation @ camera.matrix.T).T
        overlap = np.mean((z > 0) & (x > 0) & (x < z * camera.width) & (y > 0) & (y < z * camera.height))
        merits.append(overlap * max(camera.rotation[:, 2] @ reference.rotation[:, 2], 0) ** 2)
        parallaxes.append(np.degrees(np.median(np.linalg.norm(unit(offsets) - directions, axis=1))) + 1e-6)
    chosen: list[int] = []
    for wanted in SOURCE_PARALLAXES:
        fitness = np.array(merits) * np.exp(-(np.log(np.array(parallaxes) / wanted) ** 2))
        fitness[chosen] = 0
        if fitness.max() > 1e-9:
            chosen.append(int(fitness.argmax()))
    return chosen
