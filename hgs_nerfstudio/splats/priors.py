"""Holding the Gaussians to what is known of a street."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.splats.start import Part

# Depth errors are relative up to about this many metres, and absolute in inverse depth beyond it.
FAR = 40.0
SINK = 0.1
MAX_ROAD_SIZE = 0.8
# How fast each parameter learns for an object, the road and the sky. What is not listed learns at full rate.
PART_RATES = {
    "features_dc": (1, 0.3, 0),
    "means": (1, 0, 0),
    "opacities": (1, 0, 0),
    "features_rest": (1, 0, 0),
    "quats": (1, 0, 0),
    "scales": (1, 0, 0),
}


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
def clear_road(gaussians: Gaussians, parts: Tensor, ground: Ground, metres_per_unit: float) -> None:
    """Fade out the objects that have sunk to the road, where they would paint over its markings."""
    heights = ground.measure(gaussians.means)[0]
    gaussians.opacities[(parts == Part.OBJECT) & (heights < SINK / metres_per_unit)] = -10
    gaussians.features_dc.clamp_(-0.5 / SH_DC, 0.5 / SH_DC)


def trusted_depths(inverse_depth: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(inverse_depth[None, None].float(), size[::-1], mode="nearest-exact")[0, 0]


def depth_loss(rendered: Tensor, guide: Tensor, metres_per_unit: float) -> Tensor:
    """Between [H, W] inverse depths. Large errors count less, since stereo fattens whatever is in front."""
    is_known, guide = guide.isfinite(), guide.nan_to_num()
    errors = (rendered - guide).abs() / (guide + metres_per_unit / FAR)
    return (torch.log1p(errors * 5) * is_known).mean() / 5
