"""Holding the Gaussians to what is known of a street."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.splats.start import ROAD_THICKNESS, Part

# Depth errors are relative up to about this many metres, and absolute in inverse depth beyond it.
FAR = 40.0
MAX_ROAD_SIZE = 0.8
# How fast each parameter learns for an object, the road and the sky. What is not listed learns at full rate.
PART_RATES = {"means": (1, 0.5, 0), "opacities": (1, 0, 0), "features_rest": (1, 0, 0), "quats": (1, 1, 0), "scales": (1, 1, 0)}


def row_rates(parts: Tensor, reach: Tensor) -> dict[str, Tensor]:
    """A Gaussian's steps grow with its `reach`, its distance from the cameras, so that all move alike on screen."""
    rates = {name: reach.new_tensor(by_part)[parts.long()] for name, by_part in PART_RATES.items()}
    return rates | {"means": rates["means"] * reach}


@torch.no_grad()
def limit_stretch(scales: Tensor, max_stretch: float) -> None:
    """Needles look right along the rays that made them, and from nowhere else."""
    a, b, c = scales.unbind(1)
    middle = torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))
    scales.clamp_(max=(middle + math.log(max_stretch))[:, None])


@torch.no_grad()
def hold_to_ground(gaussians: Gaussians, parts: Tensor, ground: Ground, metres_per_unit: float) -> None:
    """Lay the road's Gaussians flat on it, and lift any object that has sunk beneath it."""
    heights, normals = ground.measure(gaussians.means)
    is_road = (parts == Part.ROAD) & heights.isfinite()
    is_held = is_road | ((parts == Part.OBJECT) & (heights < 0))
    gaussians.means.sub_(heights.where(is_held, 0)[:, None] * ground.axes[2])
    rows = is_road.nonzero()[:, 0]
    gaussians.quats[rows] = facing(normals[rows], gaussians.quats[rows])
    scales = gaussians.scales[rows].clamp(max=math.log(MAX_ROAD_SIZE / metres_per_unit))
    scales[:, 2] = math.log(ROAD_THICKNESS / metres_per_unit)
    gaussians.scales[rows] = scales
    # Colours past white or black cancel from the driven lane and leave fringes from any other.
    gaussians.features_dc[rows] = gaussians.features_dc[rows].clamp(-0.5 / SH_DC, 0.5 / SH_DC)


def trusted_depths(inverse_depth: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(inverse_depth[None, None].float(), size[::-1], mode="nearest-exact")[0, 0]


def depth_loss(rendered: Tensor, guide: Tensor, metres_per_unit: float) -> Tensor:
    """Between [H, W] inverse depths. Large errors count less, since stereo fattens whatever is in front."""
    is_known, guide = guide.isfinite(), guide.nan_to_num()
    errors = (rendered - guide).abs() / (guide + metres_per_unit / FAR)
    return (torch.log1p(errors * 5) * is_known).mean() / 5
