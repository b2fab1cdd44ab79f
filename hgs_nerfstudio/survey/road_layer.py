"""The road as flat, opaque Gaussians: a quadtree over the ground, fine where photographs show an edge. In metres."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.splats.start import OPAQUE, Layer, Part, distance_to_cameras
from hgs_nerfstudio.survey.painting import Keyframe, fill_unseen, mean_colour, sightings

# Cells start a metre wide, and within NEARBY of the drive are split to NEARBY_SIDE whatever they show.
NEARBY, NEARBY_SIDE = 14.0, 0.5
# Where the budget cannot cover the ground in such cells, they start up to this many of the ground's own cells wide.
MAX_COARSENESS = 16
LEVELS = 7
# A frame paints the road as far as this.
REACH = 45.0
# A probe is hidden if stereo found something this many times nearer, and a cell if less than CLEAR_SHARE of it is seen.
HIDING_RATIO, CLEAR_SHARE = 1.15, 0.6
# A cell is split if a colour within it differs from their mean by this much.
CONTRAST = 0.07
# A cell is split no finer than this many pixels of the frame that sees it best.
MIN_PIXELS = 1.2
# A split makes four cells of one. Each level may use half of what is left for detail.
ADDED_BY_A_SPLIT, LEVEL_SHARE = 3, 0.5
# A Gaussian's standard deviations: along the road, as a share of its cell's side; and through it.
WIDTH, THICKNESS = 0.65, 0.002

_CHILDREN = 0.25 * torch.tensor([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
# A spiral that no thin line slips through. It runs past the cell's sides because its Gaussian reaches that far, and
# would blur an edge there.
_SPIRAL_PROBES, _SPIRAL_RADIUS, _GOLDEN_ANGLE = 14, 1.25, 2.4
_SPIRAL = torch.polar(
    _SPIRAL_RADIUS * (torch.arange(0.1, _SPIRAL_PROBES) / _SPIRAL_PROBES).sqrt(),
    _GOLDEN_ANGLE * torch.arange(_SPIRAL_PROBES),
)
# Where a cell is looked at, in sides from its centre: first the centres of its four children.
_PROBES = torch.cat([_CHILDREN, torch.view_as_real(_SPIRAL)])


class Observed(NamedTuple):
    colours: Tensor
    """[N, probes, 3] mostly from the closest frames; NaN where none saw the probe."""
    pixel: Tensor
    """[N] the size of the smallest pixel that shows each cell.

    It is infinite where something mostly stands in front: what shows there is that thing, where stereo missed it.
    """


def _observe(probes: Tensor, keyframes: Sequence[Keyframe]) -> Observed:
    colour_sums, clear_weights = torch.zeros_like(probes), torch.zeros(probes.shape[:2])
    pixel, weights_in_view = torch.full((len(probes),), torch.inf), torch.zeros(len(probes))
    for keyframe, seen in zip(keyframes, sightings(probes, keyframes, REACH), strict=True):
        is_clear = seen.is_seen & ~(seen.found * seen.depths > HIDING_RATIO)
        closeness = seen.depths.clamp(min=1).square().square().reciprocal()
        weights = closeness * is_clear
        weights_in_view.index_add_(0, seen.rows, (closeness * seen.is_seen).sum(1))
        colour_sums.index_add_(0, seen.rows, seen.colours * weights[..., None])
        clear_weights.index_add_(0, seen.rows, weights)
        own_pixel = (seen.depths[:, 0] / keyframe.camera.fx).where(is_clear[:, 0], torch.inf)
        pixel.scatter_reduce_(0, seen.rows, own_pixel, "amin")
    is_mostly_clear = clear_weights.sum(1) > CLEAR_SHARE * weights_in_view
    return Observed(colour_sums / clear_weights[..., None], pixel.where(is_mostly_clear, torch.inf))


def _worth_of_splitting(observed: Observed, side: float) -> Tensor:
    """[N] highest for strong edges that were seen from close by; 0 where there is no more detail to be had."""
    contrast = (observed.colours - observed.colours.nanmean(1, keepdim=True)).abs().nan_to_num().amax((1, 2))
    has_detail = (contrast > CONTRAST) & (side / 2 > MIN_PIXELS * observed.pixel)
    return contrast.where(has_detail, 0) / observed.pixel.sqrt()


def _best(merits: Tensor, most: int) -> Tensor:
    """[N] marks the highest of the positive merits, up to `most` of them."""
    count = min(int((merits > 0).sum()), most)
    return torch.zeros(len(merits), dtype=torch.bool).index_fill_(0, merits.topk(count).indices, True)


def _first_cells(ground: Ground, budget: int) -> tuple[Tensor, float]:
    """Their centres and their side: the finest, up to half of the ground's own cells, that take half of the budget."""
    nodes = ground.heights.isfinite().nonzero()
    places, coarseness = (nodes[:, None] + 0.5 + _CHILDREN).flatten(0, 1), 0.5
    while len(places) > budget / 2 and coarseness < MAX_COARSENESS:
        coarseness *= 2
        places = ((nodes // coarseness).unique(dim=0) + 0.5) * coarseness
    centres = places @ ground.axes[:2] * ground.cell + ground.origin
    return centres[ground.height_above(centres).isfinite()][:budget], coarseness * ground.cell


def road_layer(ground: Ground, keyframes: Sequence[Keyframe], budget: int, detail_budget: int) -> Layer:
    """At most `budget` Gaussians, of which edges may add `detail_budget`."""
    cameras = [keyframe.camera for keyframe in keyframes]
    centres, side = _first_cells(ground, budget)
    splits_left, detail_splits_left = (budget - len(centres)) // ADDED_BY_A_SPLIT, detail_budget // ADDED_BY_A_SPLIT
    leaves = []
    for level in range(LEVELS):
        probes = ground.dropped(centres[:, None] + side * _PROBES @ ground.axes[:2])
        observed = _observe(probes, keyframes)
        children, means = probes[:, :4], probes[:, :4].mean(1)
        allowed = 0 if level == LEVELS - 1 else splits_left
        is_split = _best(_worth_of_splitting(observed, side), min(allowed, int(LEVEL_SHARE * detail_splits_left)))
        detail_splits_left -= int(is_split.sum())
        if side > NEARBY_SIDE:
            nearness = (NEARBY - distance_to_cameras(means, cameras)).where(~is_split, 0)
            is_split |= _best(nearness, allowed - int(is_split.sum()))
        splits_left -= int(is_split.sum())
        is_leaf = ~is_split
        leaves.append(
            (means[is_leaf], observed.colours[is_leaf, :4].nanmean(1), torch.full((int(is_leaf.sum()),), side))
        )
        centres, side = children[is_split].flatten(0, 1), side / 2
        if not len(centres):
            break
    means, colours, sides = map(torch.cat, zip(*leaves, strict=True))
    sizes = torch.stack([WIDTH * sides, WIDTH * sides, torch.full_like(sides, THICKNESS)], dim=1)
    colours = fill_unseen(means, colours, mean_colour(keyframes))
    return Layer(Part.ROAD, means, sizes, facing(ground.normals(means)), colours, OPAQUE)
