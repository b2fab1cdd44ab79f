"""The one camera type: a posed pinhole with x right, y down and z forward. Pixel centres lie at half integers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.kernels.tables import as_points

# Multiplies a pose's columns to switch between our axes and those of OpenGL and nerfstudio, either way.
FLIP_YZ = np.array([1.0, -1.0, -1.0, 1.0])
LAST_ROW = np.array([0.0, 0.0, 0.0, 1.0])
# Poses written with two or three decimals are this far from rigid.
RIGID_TOLERANCE = 1e-2


def as_pose(matrix: Any) -> np.ndarray:
    """A 4×4 or 3×4 array, tensor or list of rows, as a float64 [4, 4]."""
    try:
        pose = np.asarray(matrix.detach().cpu().double() if isinstance(matrix, Tensor) else matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise HgsError(f"A pose must be a 4×4 matrix of numbers ({error}).") from error
    if pose.shape not in ((4, 4), (3, 4)):
        raise HgsError(f"A pose must be a 4×4 camera-to-world matrix, and this one has the shape {pose.shape}.")
    return pose if len(pose) == 4 else np.vstack([pose, LAST_ROW])


def flip_axes(pose: Any) -> np.ndarray:
    """From our camera axes to those of OpenGL and nerfstudio (y up, z back), or back again."""
    return as_pose(pose) * FLIP_YZ


@dataclass(frozen=True, eq=False)
class Camera:
    pose: np.ndarray
    """[4, 4] camera to world, in float64 so that map coordinates keep their precision."""
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "pose", as_pose(self.pose))
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in ("width", "height"):
            object.__setattr__(self, name, round(float(getattr(self, name))))

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        return self.pose[:3, :3]

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def vertical_fov(self) -> float:
        return float(2 * np.arctan(self.height / 2 / self.fy))

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def grid_matrix(self) -> np.ndarray:
        """From world directions to homogeneous coordinates in which the image spans −1 to 1, as grid_sample has it."""
        return np.array([[2 / self.width, 0, -1], [0, 2 / self.height, -1], [0, 0, 1]]) @ self.matrix @ self.rotation.T

    def fault(self) -> str | None:
        """What keeps it from being a camera, in words that follow "The camera"."""
        if not np.isfinite([*self.pose.flat, self.fx, self.fy, self.cx, self.cy]).all():
            return "has numbers that are not finite"
        if np.abs(self.pose[3] - LAST_ROW).max() > 1e-4:
            return f"has a pose whose last row is {self.pose[3].round(3).tolist()}, not 0 0 0 1: is it transposed?"
        if np.abs(self.rotation.T @ self.rotation - np.eye(3)).max() > RIGID_TOLERANCE:
            return "has a pose that is scaled or sheared"
        if np.linalg.det(self.rotation) < 0:
            return "has a pose that is mirrored"
        return None if self.fx > 0 and self.fy > 0 else "has a focal length that is not positive"

    def at(self, pose: np.ndarray) -> "Camera":
        return replace(self, pose=pose)

    def resized(self, width: int, height: int) -> "Camera":
        """The same field of view on another grid of pixels."""
        x, y = width / self.width, height / self.height
        return Camera(self.pose, self.fx * x, self.fy * y, self.cx * x, self.cy * y, width, height)

    def window(self, left: int, top: int, width: int, height: int) -> "Camera":
        return replace(self, cx=self.cx - left, cy=self.cy - top, width=width, height=height)

    def turned(self, quarters: int) -> "Camera":
        """The camera whose picture is this one's turned anticlockwise by so many quarters, as by np.rot90."""
        camera = self
        for _ in range(quarters % 4):
            pose = camera.pose[:, [1, 0, 2, 3]] * [1, -1, 1, 1]
            camera = Camera(pose, camera.fy, camera.fx, camera.cy, camera.width - camera.cx, *camera.size[::-1])
        return camera

    def shrunk(self, factor: float) -> "Camera":
        return self.resized(*(max(1, int(side / factor + 1e-6)) for side in self.size))

    def within(self, longest_side: float) -> "Camera":
        return self.shrunk(max(1.0, max(self.size) / longest_side))

    def to_dict(self) -> dict:
        """Plain numbers, for JSON and checkpoints."""
        return {key: np.asarray(value).tolist() for key, value in vars(self).items()}

    def rays(self, device: torch.device | str = "cpu") -> Tensor:
        """[H, W, 3] world directions through the pixel centres, of unit depth."""
        x = (torch.arange(self.width, device=device) + 0.5 - self.cx) / self.fx
        y = (torch.arange(self.height, device=device) + 0.5 - self.cy) / self.fy
        right, down, forward = x.new_tensor(self.rotation.T)
        # With whole rows as the last axis, the sum vectorises.
        across, below = (x[:, None] * right).flatten(), (y[:, None] * down + forward).repeat(1, self.width)
        return below.add_(across).view(self.height, self.width, 3)

    def lift(self, depth: Tensor) -> Tensor:
        """[H, W] depths to [H, W, 3] world points."""
        return self.rays(depth.device) * depth[..., None] + depth.new_tensor(self.position)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """[..., 3] world points to [..., 2] pixel coordinates and [...] depths."""
        # With a plane for each coordinate, the arithmetic vectorises.
        offsets = points.reshape(-1, 3).T.contiguous() - points.new_tensor(self.position)[:, None]
        scaled = (points.new_tensor(self.matrix @ self.rotation.T) @ offsets).view(3, *points.shape[:-1])
        return (scaled[:2] / scaled[2].clamp(min=1e-12)).movedim(0, -1), scaled[2]

    def may_see(self, centres: Tensor, radius: float | Tensor) -> Tensor:
        """Whether balls around [N, 3] world points reach within all four sides of the view."""
        x, y, z = self.grid_matrix
        normals = torch.nn.functional.normalize(centres.new_tensor(np.stack([z + x, z - x, z + y, z - y])))
        return (normals @ (centres - centres.new_tensor(self.position)).T).amin(0) >= -radius

    def pixels_under(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each world point: the number of its pixel, row by row; its depth; and whether it is in view."""
        if not points.is_cuda and points.dtype == torch.float32:
            return self._pixels_by_kernel(points)
        pixels, depth = self.project(points)
        x, y = pixels.unbind(-1)
        inside = (depth > 0) & (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return y.clamp(0, self.height - 1).long() * self.width + x.clamp(0, self.width - 1).long(), depth, inside

    def _pixels_by_kernel(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Every ns-* command imports this module, and should not wait for Numba.
        from hgs_nerfstudio.kernels.lookup import find_pixels

        found = [torch.empty(points.shape[:-1], dtype=kind) for kind in (torch.long, torch.float32, torch.bool)]
        origin, matrix = (values.astype(np.float32) for values in (self.position, self.matrix @ self.rotation.T))
        find_pixels(as_points(points), origin, matrix, self.size, *(values.view(-1).numpy() for values in found))
        return found[0], found[1], found[2]

    def look_up(self, image: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pixel of `image` under each world point, the point's depth, and whether it is in view."""
        places, depth, inside = self.pixels_under(points)
        return image.flatten(0, 1).index_select(0, places.flatten()).view(*depth.shape, *image.shape[2:]), depth, inside
