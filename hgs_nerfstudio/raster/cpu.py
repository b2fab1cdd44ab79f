"""The Numba back end as one autograd function. Its gradients are sparse: rows for the visible Gaussians alone."""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.kernels.simd import WIDTH
from hgs_nerfstudio.kernels.tables import as_table
from hgs_nerfstudio.raster import tiles
from hgs_nerfstudio.raster.compositing import composite, composite_backward
from hgs_nerfstudio.raster.projection import Lens, SplatGradients, Tables, Viewing, cull, project, project_backward
from hgs_nerfstudio.raster.rows import Layout
from hgs_nerfstudio.raster.types import Gaussians, Raster, Settings

# Of the composited image: colour, depth and transmittance.
CHANNELS = [3, 1, 1]


def _empty(*shape: int) -> np.ndarray:
    """Aligned to a cache line, which is a splat's row. NumPy asks for huge pages, and so faults less than torch."""
    memory = np.empty(math.prod(shape) + WIDTH, np.float32)
    start = -memory.ctypes.data // 4 % WIDTH
    return memory[start : start + math.prod(shape)].reshape(shape)


class _Pass:
    """One frame's way through the kernels, holding what the way back needs."""

    def __init__(self, gaussians: Gaussians, camera: Camera, settings: Settings, pose: Tensor) -> None:
        bands = (settings.sh_degree + 1) ** 2 - 1
        if bands > min(15, gaussians.features_rest.shape[1]):
            raise ValueError(f"SH degree {settings.sh_degree} is above 3, or above that of the Gaussians.")
        lens = Lens._make(
            np.array([camera.fx, camera.fy, camera.cx, camera.cy, *camera.size, settings.near], np.float32)
        )
        self.tables = Tables._make(as_table(parameter.float()) for parameter in gaussians)
        self.view = Viewing(as_table(pose.float()), lens, bands, settings.antialiased, settings.inverse_depth)
        count = len(gaussians.means)
        shown = _empty(-(-count // WIDTH) * WIDTH)
        cull(self.tables, self.view, shown)
        self.visible = np.flatnonzero(shown[:count] > 0)
        self.splats = _empty(len(self.visible), WIDTH)
        project(self.tables, self.view, self.visible, self.splats)
        self.starts, self.entries, self.slots = tiles.sort_into_tiles(self.splats, *camera.size)
        self.image = _empty(camera.height, camera.width, sum(CHANNELS))
        composite(self.splats, self.starts, self.entries, numba.get_num_threads(), self.image)

    def backward(self, v_image: np.ndarray) -> tuple[list[Tensor], Tensor]:
        """Rows of gradient for each parameter, and each Gaussian's torque about the camera."""
        count, v_slots = len(self.visible), _empty(len(self.entries), WIDTH)
        composite_backward(
            self.splats, self.starts, self.entries, numba.get_num_threads(), self.image, v_image, v_slots
        )
        self.v_splats = _empty(count, WIDTH)
        out, torques = Tables._make(_empty(count, table.shape[1]) for table in self.tables), _empty(count, 3)
        out.rest[:, 3 * self.view.bands :] = 0
        gradients = SplatGradients(self.slots, v_slots, self.v_splats)
        project_backward(self.tables, self.view, self.visible, self.splats, gradients, out, torques)
        return [torch.from_numpy(table) for table in out], torch.from_numpy(torques)


class _Rasterize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, frame: _Pass, pose: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ctx.frame, ctx.rotation = frame, pose.detach()[:, :3]
        ctx.layouts = list(map(Layout.of, parameters))
        rgb, depth, transmittance = torch.from_numpy(frame.image).split(CHANNELS, dim=-1)
        return rgb.clone(), depth.clone(), 1 - transmittance

    @staticmethod
    def backward(ctx: Any, v_rgb: Tensor, v_depth: Tensor, v_alpha: Tensor) -> tuple:
        rows, torques = ctx.frame.backward(torch.cat([v_rgb, v_depth, -v_alpha], dim=-1).numpy())
        v_pose = None
        if ctx.needs_input_grad[1]:
            # Moving the camera is moving the scene the other way.
            v_rotation = torch.linalg.cross(-0.5 * torques.sum(0)[:, None], ctx.rotation, dim=0)
            v_pose = torch.cat([v_rotation, -rows[0].sum(0)[:, None]], dim=1)
        visible = torch.from_numpy(ctx.frame.visible)
        gradients = (layout.gradient(visible, values) for layout, values in zip(ctx.layouts, rows, strict=True))
        return None, v_pose, *gradients


def rasterize_cpu(gaussians: Gaussians, camera: Camera, settings: Settings, pose: Tensor) -> Raster:
    frame = _Pass(gaussians, camera, settings, pose)
    rgb, depth, alpha = _Rasterize.apply(frame, pose, *gaussians)
    first = tiles.ABS_X if settings.absgrad else tiles.X
    return Raster(
        rgb,
        depth,
        alpha,
        torch.from_numpy(frame.visible),
        torch.from_numpy(frame.splats[:, tiles.RADIUS]),
        lambda: torch.from_numpy(frame.v_splats[:, first : first + 2]),
    )
