"""Where each pixel of one picture lands in another, by its nearness, if it shows something that stands still."""

from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.masking.surroundings import Surroundings
from hgs_nerfstudio.scene.road_plane import Glance, slopes_of

# OpenCV puts pixel centres at whole numbers.
TO_OPENCV = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
# The error of a turn is fitted at every so many pixels that have a slope of this many levels.
STRIDE, MIN_SLOPE = 4, 3.0
# In pixels: the misses that count in full, round by round. The poses as given count as this many pixels do.
TOLERANCES, GIVEN_WEIGHT = (1.5, 0.8, 0.4, 0.4), 10.0


class EpipolarLines(NamedTuple):
    far: np.ndarray
    """[3, H, W] where it would land from infinitely far, in homogeneous coordinates"""
    shift: np.ndarray
    """[3, 1, 1] what each unit of nearness adds"""

    @staticmethod
    def between(glance: Glance, other: Glance, around: Surroundings) -> "EpipolarLines":
        projection = TO_OPENCV @ other.camera.matrix @ other.camera.rotation.T
        shift = projection @ (glance.camera.position - other.camera.position) / around.height
        far = np.moveaxis(around.rays @ projection.T.astype(np.float32), 2, 0).copy()
        return EpipolarLines(far, shift.astype(np.float32)[:, None, None])

    def landing(self, nearness: np.ndarray) -> np.ndarray:
        landed = self.far + nearness * self.shift
        return landed[:2] / np.maximum(landed[2], 1e-3)

    def _directions(self, places: np.ndarray) -> np.ndarray:
        return self.shift[:2] - places * self.shift[2]

    def nearest_to(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearness that lands closest to each place, and about how much of it makes a pixel."""
        directions, gap = self._directions(places), places * self.far[2] - self.far[:2]
        squares = (directions**2).sum(0)
        return (directions * gap).sum(0) / (squares + 1e-6), squares.clip(1) ** -0.5

    def fitted_to(self, flow: np.ndarray, glance: Glance) -> "EpipolarLines":
        """Turned a little, to suit most of the flow. Poses from GPS miss by a pixel or two, as if everything moved."""
        is_firm = glance.keep & (np.hypot(*slopes_of(glance.grey)) > MIN_SLOPE) & (flow >= 0).all(0)
        rows, columns = (STRIDE * places for places in np.nonzero(is_firm[::STRIDE, ::STRIDE]))
        some, places = self._replace(far=self.far[:, None, rows, columns]), flow[:, None, rows, columns]
        misses = (places - some.landing(some.nearest_to(places)[0].clip(0)))[:, 0]
        # A miss is across its line, unless the flow has gone beyond the line's far end.
        lengths, directions = np.hypot(*misses), some._directions(places)[:, 0]
        normals = np.where(lengths > 1e-3, misses, directions[::-1] * [[-1], [1]])
        normals = normals / (np.hypot(*normals) + 1e-9)
        camera = glance.camera
        x, y = (places[:, 0] - [[camera.cx], [camera.cy]]) / camera.fx
        slopes, turn = np.c_[normals.T, normals[1] * x - normals[0] * y], np.zeros(3)
        for tolerance in TOLERANCES:
            weighted = slopes.T / (1 + ((lengths - slopes @ turn) / tolerance) ** 2) ** 2
            turn = np.linalg.solve(weighted @ slopes + GIVEN_WEIGHT * np.eye(3), weighted @ lengths)
        across, down, roll = turn[0], turn[1], turn[2] / camera.fx
        warp = np.array(
            [[1, -roll, across + roll * camera.cy], [roll, 1, down - roll * camera.cx], [0, 0, 1]], np.float32
        )
        return EpipolarLines(*(np.tensordot(warp, part, 1) for part in self))
