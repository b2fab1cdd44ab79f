"""Carrying another view's pixels into a render, through the render's depth."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.enhancer.evidence_kernel import DETAIL_SHARE, MIN_AHEAD
from hgs_nerfstudio.enhancer.interface import View


class Warped(NamedTuple):
    """Planes of [C, H, W] over the render's pixels."""

    colours: Tensor
    """The other view's `rgb`, then its `render` if it has one."""
    is_seen: Tensor
    """1 where the point is in that view and not masked there."""
    mismatch: Tensor
    """The log of the point's depth over that view's own: positive where something hides it."""
    zoom: Tensor
    """The log of how much larger the point is there."""
    angle: Tensor
    """Between the two rays, in radians."""


@torch.no_grad()
def warp_views(render: View, others: list[View]) -> list[Warped]:
    assert render.camera is not None and render.depth is not None
    with torch.autocast(render.rgb.device.type, enabled=False):
        rays = render.camera.rays(render.rgb.device).permute(2, 0, 1).contiguous()
        return [_warp(render, rays, other) for other in others]


def _sampled(image: Tensor, grid: Tensor) -> Tensor:
    """Bilinear sampling would blur away the very detail that photographs are wanted for."""
    return F.grid_sample(image.permute(2, 0, 1)[None], grid, "bicubic", "border", align_corners=False)[0]


def _warp(render: View, rays: Tensor, other: View) -> Warped:
    here, there, depth = render.camera, other.camera, render.depth
    assert here is not None and there is not None and depth is not None and other.depth is not None
    # Directions from the other camera, scaled by 1 / depth so that the sky stays in range.
    directions = torch.addcmul(rays, rays.new_tensor(here.position - there.position)[:, None, None], 1 / depth)
    x, y, z = (rays.new_tensor(there.grid_matrix) @ directions.flatten(1)).view_as(rays)
    z = z.clamp(min=MIN_AHEAD)
    grid = torch.stack([x / z, y / z], dim=-1)[None]
    colours = other.rgb if other.render is None else torch.cat([other.rgb, other.render], dim=-1)
    keep = torch.ones_like(other.depth) if other.keep is None else other.keep.float()
    colours, zoom = _sampled(colours, grid), (there.fx / here.fx / z).log()
    if other.detail is not None:
        colours[:3].lerp_(_sampled(other.detail, grid), (DETAIL_SHARE - zoom / math.log(2)).clamp(0, 1))
    nearness, kept = F.grid_sample(torch.stack([1 / other.depth, keep])[None], grid, "nearest", align_corners=False)[0]
    cosine = (directions * rays).sum(0) * (directions.square().sum(0) * rays.square().sum(0)).rsqrt()
    return Warped(
        colours,
        (kept * (z > MIN_AHEAD))[None],
        (z * depth * nearness).clamp(min=1e-3).log()[None],
        zoom[None],
        (2 - 2 * cosine).clamp(min=0).sqrt()[None],
    )
