"""Holding the Gaussians to what is known of a street."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import middle_of, pick_pixels
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.splats.start import MAX_ANGLE, Part

# In metres. Depth errors are relative up to about FAR, and an object is SUNK below that height.
FAR, SUNK = 40.0, 0.1
# Relative errors of depth count in full up to about this, and ever less beyond it.
DEPTH_ERROR_KNEE = 0.2
TRANSPARENT_LOGIT = -10
# The road's colours learn slowly and stay near their paint, or they would sharpen distant views with fringes.
ROAD_COLOUR_RATE, PAINT_LEEWAY = 0.3, 0.08


def row_rates(parts: Tensor, reach: Tensor) -> dict[str, Tensor]:
    """How fast each Gaussian learns each parameter. The road learns only colour, and the sky nothing.

    An object's steps grow with its `reach`, its distance from the cameras, so that all move alike on screen.
    """
    is_object = (parts == Part.OBJECT).float()
    special = {
        "means": is_object * reach,
        "features_dc": is_object + ROAD_COLOUR_RATE * (parts == Part.ROAD),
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
    largest = (MAX_ANGLE * ledger["reach"]).log().where(ledger["parts"] == Part.OBJECT, torch.inf)
    scales.clamp_(max=torch.minimum(middle_of(*scales.unbind(1)) + math.log(max_stretch), largest)[:, None])


@torch.no_grad()
def keep_road_clear(gaussians: Gaussians, ledger: dict[str, Tensor], ground: Ground) -> None:
    """Fade out objects that have sunk to the road or beneath it, where they would paint over its markings."""
    is_sunk = (ledger["parts"] == Part.OBJECT) & (ground.height_above(gaussians.means) < SUNK)
    gaussians.opacities.masked_fill_(is_sunk[:, None], TRANSPARENT_LOGIT)
    # Extreme colours cancel from the driven lane, and leave fringes from any other.
    leeway = torch.where(ledger["parts"] == Part.OBJECT, torch.inf, PAINT_LEEWAY / SH_DC)[:, None]
    gaussians.features_dc.clamp_(ledger["paint"] - leeway, ledger["paint"] + leeway).clamp_(-0.5 / SH_DC, 0.5 / SH_DC)


def depth_loss(rendered: Tensor, guide: Tensor) -> Tensor:
    """Between inverse depths; the guide's may be NaN. Large errors count less, since stereo fattens foregrounds."""
    guide = pick_pixels(guide.float(), (rendered.shape[1], rendered.shape[0]))
    is_known, guide = guide >= 0, guide.nan_to_num()
    errors = (rendered - guide).abs() * (is_known / DEPTH_ERROR_KNEE / (guide + 1 / FAR))
    return torch.log1p(errors).mean() * DEPTH_ERROR_KNEE
