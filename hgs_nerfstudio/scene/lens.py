"""Lenses, and undoing their distortion."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.images import check_size

# Brown's model, which COLMAP lacks: fx, fy, cx, cy, p1, p2, and then k1, k2 … of one polynomial. The fisheye form
# applies it to angles from the axis, where the plain one applies it to their tangents.
BROWN, BROWN_FISHEYE = "BROWN", "BROWN_FISHEYE"


class Lens(NamedTuple):
    """One of COLMAP's camera models, or Brown's."""

    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def _pinhole_and_distortion(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        one_focal_length = self.model.startswith(("SIMPLE_", "RADIAL"))
        params = (self.params[0], *self.params) if one_focal_length else self.params
        return params[:4], params[4:]

    @property
    def distortion(self) -> tuple[float, ...]:
        return self._pinhole_and_distortion()[1]

    @property
    def is_fisheye(self) -> bool:
        return "FISHEYE" in self.model

    @property
    def distorts(self) -> bool:
        return self.is_fisheye or any(self.distortion)

    def pinhole(self, pose: np.ndarray) -> Camera:
        fx, fy, cx, cy = self._pinhole_and_distortion()[0]
        return Camera(pose, fx, fy, cx, cy, self.width, self.height)

    def from_whole_centres(self) -> "Lens":
        """For one with two focal lengths, calibrated as by OpenCV, whose pixel centres lie at whole numbers."""
        fx, fy, cx, cy, *distortion = self.params
        return self._replace(params=(fx, fy, cx + 0.5, cy + 0.5, *distortion))

    def project(self, rays: np.ndarray) -> np.ndarray:
        """[N, 3] directions of unit depth to [N, 2] pixels. Brown's fisheye takes any, behind it too."""
        if self.model not in (BROWN, BROWN_FISHEYE):
            from hgs_nerfstudio.runtime.colmap import pycolmap

            return pycolmap.Camera(**self._asdict()).img_from_cam(rays)
        fx, fy, cx, cy, p1, p2, *radial = self.params
        x, y = rays[:, 0], rays[:, 1]
        if self.model == BROWN_FISHEYE:
            off_axis = np.maximum(np.hypot(x, y), 1e-12)
            x, y = (value * np.arctan2(off_axis, rays[:, 2]) / off_axis for value in (x, y))
        squares = x * x + y * y
        stretch = np.polynomial.polynomial.polyval(squares, [1, *radial])
        bent_x = x * stretch + 2 * p1 * x * y + p2 * (squares + 2 * x * x)
        bent_y = y * stretch + 2 * p2 * x * y + p1 * (squares + 2 * y * y)
        return np.stack([fx * bent_x + cx, fy * bent_y + cy], axis=1)

    def undistort(self, pixels: np.ndarray) -> np.ndarray:
        """A picture of any size that this lens took, as its pinhole would have taken it."""
        if not self.distorts:
            return pixels
        return cv2.remap(pixels, _undistortion_map(self, *pixels.shape[1::-1]), None, cv2.INTER_LINEAR)

    def distort(self, pixels: np.ndarray) -> np.ndarray:
        """The reverse. The rim, which the pinhole does not see, repeats the picture's edge."""
        if not self.distorts:
            return pixels
        return cv2.remap(pixels, _distortion_map(self, *pixels.shape[1::-1]), None, cv2.INTER_NEAREST)


@lru_cache(maxsize=8)
def _distortion_map(lens: Lens, width: int, height: int) -> np.ndarray:
    """[H, W, 2] for each pixel of the picture, the pixel of the pinhole that lands nearest to it."""
    from scipy.spatial import KDTree

    pixels = np.indices((width, height), np.float32).T
    nearest = KDTree(_undistortion_map(lens, width, height).reshape(-1, 2)).query(pixels)[1]
    return pixels.reshape(-1, 2)[nearest]


@lru_cache(maxsize=8)
def _undistortion_map(lens: Lens, width: int, height: int) -> np.ndarray:
    """[H, W, 2] for each pixel of the lens's pinhole, where it lies in the picture, as OpenCV counts."""
    rays = lens.pinhole(np.eye(4)).resized(width, height).rays().reshape(-1, 3).double().numpy()
    pixels = lens.project(rays) * [width / lens.width, height / lens.height]
    return np.nan_to_num(pixels - 0.5, nan=-2).reshape(height, width, 2).astype(np.float32)


def _is_colmaps(lens: Lens) -> bool:
    from hgs_nerfstudio.runtime.colmap import pycolmap

    if lens.model not in pycolmap.CameraModelId.__members__:
        return False
    camera = pycolmap.Camera(**lens._asdict())
    return camera.verify_params() and camera.is_perspective()


def checked_lens(lens: Lens, source: Path) -> Lens:
    check_size((lens.width, lens.height), f"A camera in {source}")
    is_known = lens.model in (BROWN, BROWN_FISHEYE) or _is_colmaps(lens)
    if not (is_known and np.isfinite(lens.params).all() and lens.params[0] > 0):
        raise HgsError(
            f"{source} has a {lens.model} camera with parameters {lens.params}, which is not valid. Mend it."
        )
    return lens


def opencv_pinhole(matrix: np.ndarray, size: tuple[int, int], source: Path) -> Lens:
    """From a 3×3 camera matrix by which pixel centres lie at whole numbers."""
    fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    return checked_lens(Lens("PINHOLE", *size, (fx, fy, cx, cy)).from_whole_centres(), source)
