"""The road as flat, opaque Gaussians: a quadtree over the ground, fine where the photographs show an edge."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.splats.start import OPAQUE, Layer, Part, distance_to_cameras
from hgs_nerfstudio.survey.painting import Witness, fill_unseen, sightings

# Lengths are in metres. Cells are at most half a metre wide within NEARBY of the drive, and a metre beyond.
NEARBY, REACH, THICKNESS = 14.0, 45.0, 0.002
LEVELS = 7
# A cell is split if a colour within it differs from their mean by this much.
CONTRAST = 0.07
# A cell is split no finer than this many pixels of the frame that sees it best.
MIN_PIXELS = 1.2
# A Gaussian's standard deviation, as a share of its cell's side.
WIDTH = 0.65
_CORNERS = torch.tensor([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
# A cell's four children, then a spiral that no thin line slips through. It runs past the cell's sides because its
# Gaussian reaches that far, and would blur an edge there.
_SPIRAL = torch.polar(1.25 * (torch.arange(0.1, 14) / 14).sqrt(), 2.4 * torch.arange(14))
_PROBES = torch.cat([0.25 * _CORNERS, torch.view_as_real(_SPIRAL)])


def _observe(probes: Tensor, witnesses: Sequence[Witness], metres_per_unit: float) -> tuple[Tensor, Tensor]:
    """Each probe's colour, mostly from its closest frames and NaN if none saw it; and each cell's smallest pixel.

    Ground that something mostly stands in front of has no pixel: what it shows is that thing, where stereo missed it.
    """
    sums, totals = torch.zeros_like(probes), torch.zeros(probes.shape[:2])
    pixel, offered = torch.full((len(probes),), torch.inf), torch.zeros(len(probes))
    for witness, seen in zip(witnesses, sightings(probes, witnesses, REACH / metres_per_unit), strict=True):
        is_clear = seen.is_seen & ~(seen.found * seen.depths > 1.15)
        closeness = (seen.depths * metres_per_unit).clamp(min=1).square().square().reciprocal()
        weights = closeness * is_clear
        offered.index_add_(0, seen.rows, (closeness * seen.is_seen).sum(1))
        sums.index_add_(0, seen.rows, seen.colours * weights[..., None])
        totals.index_add_(0, seen.rows, weights)
        pixel.scatter_reduce_(
            0, seen.rows, (seen.depths[:, 0] / witness.camera.fx).where(is_clear[:, 0], torch.inf), "amin"
        )
    return sums / totals[..., None], pixel.where(totals.sum(1) > 0.6 * offered, torch.inf)


def road_layer(ground: Ground, witnesses: Sequence[Witness], metres_per_unit: float, budget: int) -> Layer:
    """`budget` bounds the Gaussians spent on detail."""
    nodes = ground.heights.isfinite().nonzero()
    centres = (nodes[:, None] + 0.5 + 0.25 * _CORNERS).flatten(0, 1) @ ground.axes[:2] * ground.cell + ground.origin
    centres, side = centres[ground.height_above(centres).isfinite()], ground.cell / 2
    leaves = []
    for level in range(LEVELS):
        probes = ground.dropped(centres[:, None] + side * _PROBES @ ground.axes[:2])
        colours, pixel = _observe(probes, witnesses, metres_per_unit)
        contrast = (colours - colours.nanmean(1, keepdim=True)).abs().nan_to_num().amax((1, 2))
        means = probes[:, :4].mean(1)
        merit = contrast.where((contrast > CONTRAST) & (side / 2 > MIN_PIXELS * pixel), 0) / pixel.sqrt()
        count = min(int((merit > 0).sum()), budget // 3 // 2) if level < LEVELS - 1 else 0
        is_split = torch.zeros(len(centres), dtype=torch.bool).index_fill_(0, merit.topk(count).indices, True)
        budget -= 3 * count
        if level == 0:
            is_split |= distance_to_cameras(means, [witness.camera for witness in witnesses]) < NEARBY / metres_per_unit
        leaves.append(
            (means[~is_split], colours[~is_split, :4].nanmean(1), torch.full((int((~is_split).sum()),), side))
        )
        centres, side = probes[is_split, :4].flatten(0, 1), side / 2
        if not len(centres):
            break
    means, colours, sides = map(torch.cat, zip(*leaves, strict=True))
    sizes = torch.stack([WIDTH * sides, WIDTH * sides, torch.full_like(sides, THICKNESS / metres_per_unit)], dim=1)
    quats = facing(ground.normals(means))
    return Layer(Part.ROAD, means, sizes, quats, fill_unseen(means, colours, 0.4), OPAQUE)
