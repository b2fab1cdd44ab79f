"""The gsplat back end. It first finds the Gaussians in view, and all that follows works on those alone.

Geometry here takes no matrix products, which some installations run in TF32.
"""

import gsplat
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import LAST_ROW, Camera
from hgs_nerfstudio.raster.gsplat_build import load_kernels
from hgs_nerfstudio.raster.rows import VisibleRows
from hgs_nerfstudio.raster.types import MIN_ALPHA, Gaussians, Raster, Settings
from hgs_nerfstudio.runtime.devices import floats


def _view_matrix(pose: Tensor) -> Tensor:
    """[1, 4, 4] world to camera."""
    rotation, centre = pose[:, :3], pose[:, 3:]
    view = torch.cat([rotation.T, -(rotation * centre).sum(0)[:, None]], dim=1)
    return torch.cat([view, floats(LAST_ROW[None], pose.device)])[None]


def _covers_a_pixel(centre: Tensor, reach: Tensor, pixels: int) -> Tensor:
    """Along one axis."""
    return (centre - reach - 0.5).ceil().clamp(min=0) < (centre + reach + 0.5).floor().clamp(max=pixels)


@torch.no_grad()
def _visible(gaussians: Gaussians, view: Tensor, lens: Tensor, camera: Camera, settings: Settings) -> Tensor:
    """As on the CPU: those that are opaque enough at the centre of some pixel."""
    shapes = gaussians.means, None, gaussians.quats, gaussians.scales.exp()
    radii, centres, _, conics, dimming = gsplat.fully_fused_projection(
        *shapes, view, lens, *camera.size, near_plane=settings.near, calc_compensations=settings.antialiased
    )
    opacities = gaussians.opacities[:, 0].sigmoid() * (dimming[0] if settings.antialiased else 1)
    (x, y), (a, b, c) = centres[0].unbind(1), conics[0].unbind(1)
    # The squared standard deviations at which it fades out, over the determinant of its conic.
    fade = 2 * (opacities / MIN_ALPHA).log() / (a * c - b * b).clamp(min=torch.finfo().tiny)
    is_on_screen = _covers_a_pixel(x, (fade * c).sqrt(), camera.width) & _covers_a_pixel(
        y, (fade * a).sqrt(), camera.height
    )
    # A step waits for the card here, and once more inside gsplat, which counts its tiles.
    return ((radii[0] > 0) & (opacities >= MIN_ALPHA) & is_on_screen).nonzero()[:, 0]


def _colours(gaussians: Gaussians, pose: Tensor, settings: Settings) -> Tensor:
    """[V, 4] with depth as the last. gsplat's own depth channel cannot be inverted."""
    offsets = gaussians.means - pose[:, 3]
    depth = (offsets * pose[:, 2]).sum(1, keepdim=True).clamp(min=settings.near)
    bands = gaussians.features_rest[:, : (settings.sh_degree + 1) ** 2 - 1]
    rgb = gsplat.spherical_harmonics(
        settings.sh_degree, offsets, torch.cat([gaussians.features_dc[:, None], bands], dim=1)
    )
    return torch.cat([(rgb + 0.5).clamp(min=0), 1 / depth if settings.inverse_depth else depth], dim=1)


def _empty_view(none: Gaussians, visible: Tensor, camera: Camera) -> Raster:
    # Made from the parameters, so that a loss on it still has a gradient.
    blank = torch.stack([rows.sum() for rows in none]).sum().expand(camera.height, camera.width, 5).clone()
    rgb, depth, alpha = blank.split([3, 1, 1], dim=-1)
    return Raster(rgb, depth, alpha, visible, visible.float(), lambda: none.means.detach()[:, :2])


def rasterize_cuda(gaussians: Gaussians, camera: Camera, settings: Settings, pose: Tensor) -> Raster:
    load_kernels()
    view, lens = _view_matrix(pose), floats(camera.matrix[None], pose.device)
    visible = _visible(gaussians, view, lens, camera, settings)
    shown = Gaussians(*(VisibleRows.apply(parameter, visible) for parameter in gaussians))
    if not len(visible):
        return _empty_view(shown, visible, camera)
    image, alpha, info = gsplat.rasterization(
        means=shown.means,
        quats=shown.quats,
        scales=shown.scales.exp(),
        opacities=shown.opacities.sigmoid()[:, 0],
        colors=_colours(shown, pose, settings),
        viewmats=view,
        Ks=lens,
        width=camera.width,
        height=camera.height,
        near_plane=settings.near,
        packed=False,
        absgrad=settings.absgrad,
        rasterize_mode="antialiased" if settings.antialiased else "classic",
    )
    centres = info["means2d"]
    if centres.requires_grad and not settings.absgrad:
        centres.retain_grad()
    return Raster(
        image[0, ..., :3],
        image[0, ..., 3:],
        alpha[0],
        visible,
        info["radii"][0].float(),
        lambda: (centres.absgrad if settings.absgrad else centres.grad)[0],
    )
