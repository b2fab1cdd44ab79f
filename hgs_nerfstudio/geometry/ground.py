"""The ground as a height field."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.kernels.lookup import blend_beneath
from hgs_nerfstudio.kernels.tables import as_points, as_table
from hgs_nerfstudio.runtime.devices import floats

# A ray that falls by less than this, for each unit of depth, meets the ground too far away to tell where.
MIN_DESCENT = 0.02
RAY_STEPS = 4


class Ground(NamedTuple):
    heights: Tensor
    """[X, Y] in cells; NaN away from the drive, and all along the border"""
    axes: Tensor
    """[3, 3] the grid's x, y and up as rows, in the world"""
    origin: Tensor
    cell: float
    """The side of a cell."""

    def to(self, device: torch.device | str) -> "Ground":
        return Ground(self.heights.to(device), self.axes.to(device), self.origin.to(device), self.cell)

    def stored(self) -> dict:
        return self.to(torch.device("cpu"))._asdict()

    def look_up(self, values: Tensor, points: Tensor) -> Tensor:
        """[X, Y] values, blended beneath [..., 3] world points; NaN off the grid."""
        if not points.is_cuda:
            found, to_cells = torch.empty(points.shape[:-1]), as_table(self.axes / self.cell)
            blend_beneath(as_points(points), self.origin.numpy(), to_cells, as_table(values), found.view(-1).numpy())
            return found
        to_grid = self.axes[:2].T * (2 / self.cell / (floats(self.heights.shape, points.device) - 1))
        grid = ((points.reshape(-1, 3) - self.origin) @ to_grid).nan_to_num_() - 1
        found = F.grid_sample(values.T[None, None], grid[None, None], padding_mode="border", align_corners=True)
        return found.view(points.shape[:-1])

    def laid_out(self, values: Tensor) -> Tensor:
        """[X, Y] from a value for each of its nodes."""
        return self.heights.index_put((self.heights.isfinite(),), values)

    def height_above(self, points: Tensor) -> Tensor:
        """For [..., 3] world points; NaN off the grid."""
        return points @ self.axes[2] - self.origin @ self.axes[2] - self.look_up(self.heights, points) * self.cell

    def nodes(self) -> Tensor:
        """[N, 3] in the world, for each height that it has."""
        is_node = self.heights.isfinite()
        return (
            torch.cat([is_node.nonzero(), self.heights[is_node][:, None]], dim=1) @ self.axes * self.cell + self.origin
        )

    def raised(self, rises: Tensor) -> "Ground":
        """With each of its nodes so much higher."""
        return self._replace(
            heights=self.heights.index_put((self.heights.isfinite(),), rises / self.cell, accumulate=True)
        )

    def dropped(self, points: Tensor) -> Tensor:
        """The points moved straight down onto the ground, where there is any."""
        return points - self.height_above(points).nan_to_num()[..., None] * self.axes[2]

    def depth_map(self, camera: Camera) -> Tensor:
        """[H, W] where each ray that points down meets the ground; NaN elsewhere."""
        rays = camera.rays(self.axes.device)
        position, descent = rays.new_tensor(camera.position), -(rays @ self.axes[2])
        descent = descent.where(descent > MIN_DESCENT, torch.nan)
        depth = self.height_above(position) / descent
        for _ in range(RAY_STEPS):
            depth = depth + self.height_above(torch.addcmul(position, rays, depth[..., None])) / descent
        return depth.where(depth > 0, torch.nan)

    def normals(self, points: Tensor) -> Tensor:
        rises = self.height_above(points[:, None] + 0.01 * self.cell * self.axes) - self.height_above(points)[:, None]
        return F.normalize(rises.nan_to_num() + 1e-9 * rises.new_tensor([0, 0, 1]), eps=1e-20) @ self.axes
