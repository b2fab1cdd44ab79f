"""A first guess at the motion from each keyframe to the next, from those two pictures alone."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.track import degrees_between
from hgs_nerfstudio.importing.optics import Optics
from hgs_nerfstudio.importing.tracking import Corners
from hgs_nerfstudio.runtime.colmap import pycolmap

RANSAC = {"max_error": 0.7, "random_seed": 0, "min_num_trials": 50, "max_num_trials": 300}
# Where all is far away, a turn looks like a step aside. A step is believed if its bearing is within this many degrees
# of the usual one, and this many more for each degree that it turns.
MAX_SWERVE, SWERVE_BY_TURN = 10.0, 3.0
# A step shows no parallax if one homography explains this share of the corners that the step does.
MAX_FLAT_SHARE = 0.95
# Corners that move by less than this many pixels, once the turn is undone, say nothing of a step's length.
MIN_PARALLAX, MIN_CORNERS = 1.0, 8


class Steps(NamedTuple):
    """In the axes of the camera that each starts from."""

    turns: np.ndarray
    """[N − 1, 3] rotation vectors"""
    shifts: np.ndarray

    @staticmethod
    def between(rotations: np.ndarray, positions: np.ndarray) -> "Steps":
        turns = Rotation.from_matrix(rotations[:-1].transpose(0, 2, 1) @ rotations[1:]).as_rotvec()
        return Steps(turns, np.einsum("ni,nij->nj", np.diff(positions, axis=0), rotations[:-1]))

    @property
    def heading(self) -> np.ndarray:
        """The way that the vehicle mostly travels."""
        return unit(np.median(unit(self.shifts[self.shifts.any(1)]), axis=0))

    def poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Rotations and positions, from the first camera's."""
        rotations = np.array(
            list(accumulate(Rotation.from_rotvec(self.turns).as_matrix(), np.matmul, initial=np.eye(3)))
        )
        shifts = np.einsum("nij,nj->ni", rotations[:-1], self.shifts)
        return rotations, np.vstack([np.zeros(3), shifts.cumsum(0)])

    def zoomed(self, factor: float) -> "Steps":
        """What looks nearly the same through a lens this many times as long: longer steps and smaller turns."""
        return Steps(self.turns / [factor, factor, 1], self.shifts * [1, 1, factor])


def _two_view_step(first: Corners, second: Corners, optics: Optics) -> tuple[np.ndarray, np.ndarray]:
    """A turn and a bearing; both zero if the pictures show no travel."""
    camera = pycolmap.Camera(model="SIMPLE_PINHOLE", width=1, height=1, params=[optics.focal, 0, 0])
    before, after = (optics.focal * optics.tangents(pixels) for pixels in first.shared_with(second))
    found = pycolmap.estimate_relative_pose(camera, after, camera, before, RANSAC)
    warp = pycolmap.estimate_homography_matrix(after, before, RANSAC)
    if found is None or (warp is not None and warp["num_inliers"] > MAX_FLAT_SHARE * found["num_inliers"]):
        return np.zeros(3), np.zeros(3)
    step = found["cam2_from_cam1"]
    return Rotation.from_matrix(step.rotation.matrix()).as_rotvec(), unit(step.translation)


def _length_ratio(trio: Sequence[Corners], turns: np.ndarray, heading: np.ndarray, optics: Optics) -> float:
    """Of the second of two steps to the first. The cotangent of a point's angle from the path falls with the way."""
    shared = np.intersect1d(trio[0].numbers, trio[2].numbers, assume_unique=True)
    to_middle = Rotation.from_rotvec([-turns[0], np.zeros(3), turns[1]])
    rays = [to_middle[index].apply(optics.rays(corners.pixels_of(shared))) for index, corners in enumerate(trio)]
    angles = np.radians(degrees_between(np.stack(rays), heading)).clip(1e-6)
    is_clear = (np.abs(np.diff(angles, axis=0)) * optics.focal > MIN_PARALLAX).all(0)
    first, second = np.abs(np.diff(1 / np.tan(angles[:, is_clear]), axis=0))
    return float(np.median(second / first)) if is_clear.sum() >= MIN_CORNERS else 1.0


def greatest_swerves(turns: np.ndarray) -> np.ndarray:
    """In degrees: how far each step's bearing may be from the heading. A camera ahead of the axle swings out."""
    return MAX_SWERVE + SWERVE_BY_TURN * np.degrees(median_filter(np.linalg.norm(turns, axis=1), 5))


def first_steps(corners: Sequence[Corners], optics: Optics) -> tuple[Steps, np.ndarray]:
    """Steps along one heading, and which of them the pictures bear out. The rest turn as their neighbours do."""
    found = Steps(*map(np.stack, zip(*(_two_view_step(*pair, optics) for pair in pairwise(corners)), strict=True)))
    if not found.shifts.any():
        return found, found.shifts.any(1)
    heading, places = found.heading, np.arange(len(found.turns))
    swerves = degrees_between(found.shifts, heading)
    is_believed = found.shifts.any(1) & (np.minimum(swerves, 180 - swerves) < greatest_swerves(found.turns))
    if not is_believed.any():
        return found, is_believed

    def bridged(values: np.ndarray) -> np.ndarray:
        return np.interp(places, places[is_believed], values[is_believed])

    turns = np.stack([bridged(column) for column in found.turns.T], axis=1)
    senses = np.where(median_filter(bridged(np.sign(90 - swerves)), 5) < 0, -1, 1)
    ratios = [
        _length_ratio(corners[index : index + 3], turns[index : index + 2], heading, optics) for index in places[:-1]
    ]
    lengths = np.cumprod([1, *ratios])
    return Steps(turns, (senses * lengths / np.median(lengths))[:, None] * heading), is_believed
