"""The road as flat, opaque Gaussians: its picture is cut into cells, which are thin where a line runs. In metres."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.splats.start import OPAQUE, Layer, Part
from hgs_nerfstudio.survey.ground_fit import RUN_ON
from hgs_nerfstudio.survey.painting import Keyframe, mean_colour
from hgs_nerfstudio.survey.road_pattern import completed, dash_period, in_tone
from hgs_nerfstudio.survey.road_picture import Grain, RoadPicture, road_picture

# A Gaussian's standard deviations: over the road, as a share of its cell's sides; and through it.
WIDTH, THICKNESS = 0.62, 0.002
# A cell is compared with boxes of half its size at these many sides from its centre. Its Gaussian reaches that far,
# and would blur an edge there, though less at the rim.
PROBES = torch.arange(-1.75, 2, 0.5)
PROBE_WEIGHTS = (3 * torch.exp(-0.5 * (PROBES / WIDTH) ** 2)).clamp(0.3, 1)
# A cell is halved if a box differs from it by this much, down to this many pixels of the frame that sees it best.
CONTRAST, MIN_PIXELS = 0.025, 0.7
# A pixel covers about this many times as much of the road's length as of its width.
SLANT = 4
# It is halved whatever it shows while it is wider than this many of the picture's nearest blocks.
WIDEST = 4.0
FILLED_COARSENESS, ROADSIDE_COARSENESS = 4, 3
# Each round of halving may use this share of the budget that is left.
ROUNDS, ROUND_SHARE = 9, 0.4
# A cell is another stretch's if that passes nearer by this many block sides than its own.
OVERLAP = 0.5


class Cells(NamedTuple):
    """In texels, as rows and then columns."""

    starts: Tensor
    """[N, 2]"""
    sides: Tensor
    """[N, 2]"""

    def halved(self, rows: Tensor, axes: Tensor) -> "Cells":
        """With the cells at these rows cut in two, each along its axis."""
        shortening = self.sides[rows] // 2 * F.one_hot(axes, 2)
        sides = self.sides.index_add(0, rows, -shortening)
        return Cells(torch.cat([self.starts, self.starts[rows] + shortening]), torch.cat([sides, sides[rows]]))


class Means:
    """The mean of any box of a picture, from its running sums."""

    def __init__(self, picture: Tensor) -> None:
        self._sums = F.pad(picture, (0, 0, 1, 0, 1, 0)).double().cumsum_(0).cumsum_(1)
        self._limits = torch.tensor(picture.shape[:2])

    def over(self, starts: Tensor, sides: Tensor) -> Tensor:
        starts = torch.minimum(starts.clamp(min=0), self._limits - sides)
        (top, left), (bottom, right), sums = starts.unbind(-1), (starts + sides).unbind(-1), self._sums
        total = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        return (total / sides.prod(-1, keepdim=True)).float()


def _spans(cells: Cells, picture: RoadPicture) -> tuple[Tensor, Tensor]:
    """[N, 2] each: where the cells begin and end, along and aside."""
    first, last = (
        torch.stack([texels[:, 0] * picture.row_length, picture.edges[texels[:, 1]]], dim=1)
        for texels in (cells.starts, cells.starts + cells.sides)
    )
    return first, last


def _contrasts(cells: Cells, means: Means) -> Tensor:
    """[N, 2] along and across."""
    own, contrasts = means.over(*cells)[:, None], []
    for axis in torch.eye(2, dtype=torch.long):
        sides = cells.sides - cells.sides // 2 * axis
        shifts = (cells.sides[:, None] * (PROBES[:, None] + 0.25) * axis).round().long()
        differences = (means.over(cells.starts[:, None] + shifts, sides[:, None]) - own).abs().amax(-1)
        contrasts.append((differences * PROBE_WEIGHTS).amax(1))
    return torch.stack(contrasts, dim=1)


def _worth_of_halving(cells: Cells, picture: RoadPicture, means: Means, pixel: Tensor) -> Tensor:
    """[N, 2] highest for strong edges that were seen from close by; 0 where there is no more detail to be had."""
    (first, last), contrasts = _spans(cells, picture), _contrasts(cells, means)
    lengths, finest = last - first, pixel[(cells.starts // torch.tensor(picture.grain[1:])).unbind(1)][:, None]
    has_detail = (contrasts > CONTRAST) & (lengths / 2 > MIN_PIXELS * finest * torch.tensor([SLANT, 1]))
    worths = (contrasts * (lengths.prod(1, keepdim=True) / finest**2) ** 0.25).where(has_detail, 0)
    worths[:, 1].masked_fill_(lengths[:, 1] > WIDEST * picture.grain.block_side, torch.inf)
    return worths.where(cells.sides > 1, 0)


def _blocks(picture: RoadPicture) -> tuple[Cells, Tensor, Tensor]:
    """All of them, their centres level with the course, and how far aside those are."""
    starts = torch.ones(picture.pixel.shape).nonzero() * torch.tensor(picture.grain[1:])
    cells = Cells(starts, torch.tensor(picture.grain[1:]).expand_as(starts))
    along, aside = torch.stack(_spans(cells, picture)).mean(0).unbind(1)
    return cells, picture.course.place(along, aside), aside


def _own_blocks(picture: RoadPicture, ground: Ground, courses: Sequence[Course]) -> Cells:
    """Those that lie on the ground, and that no other stretch of road passes nearer to."""
    (cells, centres, aside), line = _blocks(picture), torch.cat([course.points for course in courses])
    nearest = torch.from_numpy(KDTree(line.numpy()).query(centres.numpy(), workers=-1)[0])
    is_own = (nearest > aside.abs() - OVERLAP * picture.grain.block_side) & ground.height_above(centres).isfinite()
    return Cells(*(column[is_own] for column in cells))


def _cut(cells: Cells, picture: RoadPicture, means: Means, pixel: Tensor, budget: int) -> Cells:
    worths = _worth_of_halving(cells, picture, means, pixel)
    for _ in range(ROUNDS):
        best, axes = worths.max(1)
        rows = best.topk(min(int((best > 0).sum()), int(ROUND_SHARE * (budget - len(best))))).indices
        cells = cells.halved(rows, axes[rows])
        changed = torch.cat([rows, torch.arange(len(best), len(cells.starts))])
        worths = F.pad(worths, (0, 0, 0, len(rows)))
        worths[changed] = _worth_of_halving(Cells(*(x[changed] for x in cells)), picture, means, pixel)
    return cells


def _gaussians(cells: Cells, picture: RoadPicture, ground: Ground) -> tuple[Tensor, Tensor, Tensor]:
    """Their means, sizes and rotations."""
    first, last = _spans(cells, picture)
    middle, half = (first + last) / 2, (last - first) / 2
    means = ground.dropped(picture.course.place(*middle.unbind(1)))
    ahead, across = (
        picture.course.place(*(middle + half * axis).unbind(1))
        - picture.course.place(*(middle - half * axis).unbind(1))
        for axis in torch.eye(2)
    )
    sizes = torch.stack([WIDTH * ahead.norm(dim=1), WIDTH * across.norm(dim=1), torch.full([len(means)], THICKNESS)], 1)
    normals = ground.normals(means)
    forward = F.normalize(torch.linalg.cross(normals, across))
    axes = torch.stack([forward, torch.linalg.cross(normals, forward), normals], dim=-1)
    return means, sizes.clamp(min=THICKNESS), torch.from_numpy(quaternions.from_matrix(axes.numpy())).float()


def _finest_pixels(picture: RoadPicture, carriageway: Carriageway) -> Tensor:
    """For each block. Less detail goes to what was filled in, far past the ends above all, and to the roadside."""
    grain, shape = picture.grain, picture.pixel.shape
    is_filled = picture.colours[..., 0].isnan().view(shape[0], grain.rows, -1, grain.columns).all(3).all(1)
    from_an_end = (
        picture.course.length / 2 - (grain.block_side * torch.arange(shape[0]) - picture.course.length / 2).abs()
    )
    coarseness = FILLED_COARSENESS * (RUN_ON / from_an_end.clamp(min=1)).clamp(min=1) ** 2
    pixel = picture.pixel.where(~is_filled, coarseness[:, None] * picture.pixel.amin(0))
    _, centres, _ = _blocks(picture)
    return pixel.where(carriageway.beyond(centres).view(shape) < 2 * grain.block_side, ROADSIDE_COARSENESS * pixel)


def _layers(
    picture: RoadPicture, colours: Tensor, ground: Ground, first: Cells, pixel: Tensor, budget: int
) -> list[Layer]:
    means, seen_shares = Means(colours), Means(picture.colours[..., :1].isfinite())
    cells = _cut(Cells(*(column[:budget] for column in first)), picture, means, pixel, budget)
    columns, is_real = (*_gaussians(cells, picture, ground), means.over(*cells)), seen_shares.over(*cells)[:, 0] > 0
    parts = (Part.ROAD, is_real), (Part.INVENTED_ROAD, ~is_real)
    return [Layer._make((part, *(values[rows] for values in columns), OPAQUE)) for part, rows in parts]


def road_layers(
    carriageways: Sequence[Carriageway], ground: Ground, keyframes: Sequence[Keyframe], budget: int
) -> list[Layer]:
    """What frames saw, and what is invented where they did not: at most `budget` Gaussians."""
    courses = [carriageway.course for carriageway in carriageways]
    length, layers = sum(course.length for course in courses), []
    grain = Grain.within(budget, length, max(keyframe.camera.fx for keyframe in keyframes))
    for course, carriageway in zip(courses, carriageways, strict=True):
        picture = road_picture(course, ground, keyframes, grain)
        colours = in_tone(completed(picture, dash_period(picture), mean_colour(keyframes)), picture)
        first, pixel = _own_blocks(picture, ground, courses), _finest_pixels(picture, carriageway)
        layers += _layers(picture, colours, ground, first, pixel, int(budget * course.length / length))
    return layers
