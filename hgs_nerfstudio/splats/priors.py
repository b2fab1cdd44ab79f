"""Holding the Gaussians to what is known of a street."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import middle_of, pick_pixels
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.splats.start import Part

# In metres. Depth errors are relative up to about FAR. An object is SUNK below that height, and a depth
# ends ON_ROAD within that one.
FAR, SUNK, ON_ROAD = 40.0, 0.1, 0.3
# The road's colours learn slowly and stay near their paint, or they would sharpen distant views with fringes.
ROAD_COLOUR_RATE, PAINT_LEEWAY = 0.3, 0.08
# In radians, from the nearest training camera: the largest that an object may be.
MAX_ANGLE = 0.03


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
def keep_road_clear(gaussians: Gaussians, ledger: dict[str, Tensor], ground: Ground, metres_per_unit: float) -> None:
    """Fade out objects that have sunk to the road or beneath it, where they would paint over its markings."""
    is_sunk = (ledger["parts"] == Part.OBJECT) & (ground.height_above(gaussians.means) < SUNK / metres_per_unit)
    gaussians.opacities.masked_fill_(is_sunk[:, None], -10)
    # Extreme colours cancel from the driven lane, and leave fringes from any other.
    leeway = torch.where(ledger["parts"] == Part.OBJECT, torch.inf, PAINT_LEEWAY / SH_DC)[:, None]
    gaussians.features_dc.clamp_(ledger["paint"] - leeway, ledger["paint"] + leeway).clamp_(-0.5 / SH_DC, 0.5 / SH_DC)


def exact_on_road(depth: Tensor, camera: Camera, ground: Ground, metres_per_unit: float) -> Tensor:
    """[H, W] depths, with those that end on the road moved to where their ray meets it.

    Splats are composited at the depth of their centres, nearest first, which puts a slanted surface too close.
    """
    rays = camera.rays(depth.device)
    heights = ground.height_above(torch.addcmul(rays.new_tensor(camera.position), rays, depth[..., None]))
    descent = -(rays @ ground.axes[2])
    share = ((ON_ROAD - heights.abs() * metres_per_unit) / (0.4 * ON_ROAD)).clamp(0, 1)
    return depth + (share * (heights / descent.clamp(min=0.02)).clamp(-0.3 * depth, 0.3 * depth)).nan_to_num()


def depth_loss(rendered: Tensor, guide: Tensor, metres_per_unit: float) -> Tensor:
    """Between inverse depths; the guide's may be NaN. Large errors count less, since stereo fattens foregrounds."""
    guide = pick_pixels(guide.float(), (rendered.shape[1], rendered.shape[0]))
    is_known, guide = guide >= 0, guide.nan_to_num()
    errors = (rendered - guide).abs() * (5 * is_known / (guide + metres_per_unit / FAR))
    return torch.log1p(errors).mean() / 5
