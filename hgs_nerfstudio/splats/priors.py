"""Holding the Gaussians to what is known of a street."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import middle_of, pick_pixels
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.splats.start import NEAR_ANGLE, Part, largest_sizes

# In metres. Depth errors are relative up to about FAR, and an object is SUNK below that height.
FAR, SUNK = 40.0, 0.05
# Relative errors of depth count in full up to about this, and ever less beyond it.
DEPTH_ERROR_KNEE = 0.2
TRANSPARENT_LOGIT = -10
# The road's colours learn slowly and stay near their paint, or they would sharpen distant views with fringes.
ROAD_COLOUR_RATE, PAINT_LEEWAY = 0.3, 0.08
# By this step an object's colour has settled, whatever its seed point's was, and becomes its paint.
SETTLING_STEPS = 2000


def row_rates(parts: Tensor, reach: Tensor) -> dict[str, Tensor]:
    """How fast each Gaussian learns each parameter. The road learns only colour, and the sky nothing.

    An object's steps grow with its `reach`, its distance from the cameras, so that all move alike on screen.
    """
    is_object = (parts == Part.OBJECT).float()
    special = {
        "means": is_object * reach,
        "features_dc": is_object + ROAD_COLOUR_RATE * ((parts == Part.ROAD) | (parts == Part.INVENTED_ROAD)),
    }
    return dict.fromkeys(Gaussians._fields, is_object) | special


@contextmanager
def among(
    gaussians: Gaussians, ledger: dict[str, Tensor], moved: list[Tensor] | None
) -> Iterator[tuple[Gaussians, dict[str, Tensor]]]:
    """At least the rows in `moved`, to change in place. On a long drive they are few, and cheaper to copy out."""
    if moved is None or sum(map(len, moved)) > len(gaussians.means) / 3:
        yield gaussians, ledger
        return
    rows = torch.zeros(len(gaussians.means), dtype=torch.bool).index_fill_(0, torch.cat(moved), True).nonzero()[:, 0]
    some = Gaussians(*(values.detach().index_select(0, rows) for values in gaussians))
    yield some, {name: values.index_select(0, rows) for name, values in ledger.items()}
    for values, changed in zip(gaussians, some, strict=True):
        values.detach().index_copy_(0, rows, changed)


@torch.no_grad()
def limit_shapes(scales: Tensor, ledger: dict[str, Tensor], max_stretch: float) -> None:
    """Needles and huge blobs look right along the rays that made them, and from nowhere else."""
    largest = torch.minimum(middle_of(*scales.unbind(1)) + math.log(max_stretch), largest_sizes(ledger["reach"]).log())
    scales.clamp_(max=largest.where(ledger["parts"] == Part.OBJECT, torch.inf)[:, None])


@torch.no_grad()
def keep_road_clear(gaussians: Gaussians, ledger: dict[str, Tensor], ground: Ground) -> None:
    """Fade out objects that have sunk to the road or beneath it, where they would paint over its markings."""
    is_sunk = (ledger["parts"] == Part.OBJECT) & (ground.height_above(gaussians.means) < SUNK)
    gaussians.opacities.masked_fill_(is_sunk[:, None], TRANSPARENT_LOGIT)
    # Extreme colours cancel from the driven lane, and leave fringes from any other.
    leeway = torch.where(ledger["parts"] == Part.OBJECT, torch.inf, PAINT_LEEWAY / SH_DC)[:, None]
    gaussians.features_dc.clamp_(ledger["paint"] - leeway, ledger["paint"] + leeway).clamp_(-0.5 / SH_DC, 0.5 / SH_DC)


@torch.no_grad()
def settle_paint(gaussians: Gaussians, ledger: dict[str, Tensor]) -> None:
    is_object = (ledger["parts"] == Part.OBJECT)[:, None]
    ledger["paint"] = gaussians.features_dc.where(is_object, ledger["paint"])


@torch.no_grad()
def limit_colours(gaussians: Gaussians, ledger: dict[str, Tensor]) -> None:
    """Keep each object near its paint, and between black and white, from every side.

    Over a long run, one that shows only through leaves turns white or neon to be seen, and glares in other lanes.
    The largest get the road's leeway. Smaller ones, which draw detail, get more in proportion.
    """
    angles = gaussians.scales.amax(1).exp() / ledger["reach"]
    leeway = (PAINT_LEEWAY * NEAR_ANGLE / angles).where(ledger["parts"] == Part.OBJECT, torch.inf)[:, None]
    paint = ledger["paint"] * SH_DC + 0.5
    darkest, brightest = (paint - leeway).clamp_(0, 1), (paint + leeway).clamp_(0, 1)
    gaussians.features_dc.clamp_((darkest - 0.5) / SH_DC, (brightest - 0.5) / SH_DC)
    colours, higher_bands = gaussians.base_colours, gaussians.features_rest
    room = torch.minimum(colours - darkest, brightest - colours).clamp_(min=0)
    # The most that the higher bands can add in any direction: n harmonics have the length SH_DC * sqrt(n) in each.
    sheen = higher_bands.square().sum(1).sqrt_() * (SH_DC * math.sqrt(higher_bands.shape[1]))
    higher_bands.mul_((room / sheen).where(sheen > room, 1)[:, None])


def depth_loss(rendered: Tensor, guide: Tensor) -> Tensor:
    """Between inverse depths; the guide's may be NaN. Large errors count less, since stereo fattens foregrounds."""
    guide = pick_pixels(guide.float(), (rendered.shape[1], rendered.shape[0]))
    is_known, guide = guide >= 0, guide.nan_to_num()
    errors = (rendered - guide).abs() * (is_known / DEPTH_ERROR_KNEE / (guide + 1 / FAR))
    return torch.log1p(errors).mean() * DEPTH_ERROR_KNEE
