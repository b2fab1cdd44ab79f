"""A 3D box around an object."""

from itertools import product
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.camera import Camera

# What is nearer to a camera than this share of a box's size is not projected.
NEAR_SHARE = 0.01
_UNIT_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.argwhere(np.triu(np.abs(_UNIT_CORNERS[:, None] - _UNIT_CORNERS).sum(-1) == 1))


class Window(NamedTuple):
    """A part of a picture, which indexes it."""

    rows: slice
    columns: slice

    @property
    def middle(self) -> tuple[float, float]:
        return (self.columns.start + self.columns.stop) / 2, (self.rows.start + self.rows.stop) / 2

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        """For [N, 2] columns and rows."""
        x, y = pixels.T
        return (x >= self.columns.start) & (x < self.columns.stop) & (y >= self.rows.start) & (y < self.rows.stop)

    def of(self, camera: Camera) -> Camera:
        left, top = self.columns.start, self.rows.start
        return camera.window(left, top, self.columns.stop - left, self.rows.stop - top)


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

    def window(self, camera: Camera) -> Window | None:
        """The pixels that may show it, if any. One that passes beside the camera is cut where it does."""
        corners, near = (self.corners() - camera.position) @ camera.rotation, NEAR_SHARE * self.size.max()
        starts, ends = corners[_EDGES[(corners[_EDGES, 2] > near).sum(1) == 1].T]
        cuts = starts + (ends - starts) * (near - starts[:, 2:]) / (ends - starts)[:, 2:]
        points = np.vstack([corners[corners[:, 2] > near], cuts]) @ camera.matrix.T
        if not len(points):
            return None
        places = (points[:, :2] / points[:, 2:]).clip(0, camera.size)
        (left, top), (right, bottom) = (
            np.floor(places.min(0)).astype(int).tolist(),
            np.ceil(places.max(0)).astype(int).tolist(),
        )
        return Window(slice(top, bottom), slice(left, right)) if left < right and top < bottom else None
