"""The ground as one picture from above, whose rows lie across a course and whose columns follow it. In metres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.survey.ground_fit import HALF_WIDTH
from hgs_nerfstudio.survey.painting import USUAL_DISTANCE, Keyframe, closeness, is_clear, sightings

# The picture is made of blocks. Near the course they are squares of this side, and beyond NEARBY each is this many
# times as wide as the last.
BLOCK_SIDE, NEARBY, WIDENING = 0.5, 10.0, 1.3
# A block has this many columns for each row. The budget of Gaussians limits the blocks and the texels.
COLUMNS_A_ROW, GAUSSIANS_A_BLOCK, TEXELS_A_GAUSSIAN, MAX_TEXELS = 4, 1.5, 100, 20_000_000
# A frame paints as far as this, and only blocks for which it has this share of the best frame's say.
REACH, LEAST_SAY = 45.0, 0.04


class Grain(NamedTuple):
    """How finely a picture is cut. Lines run along a road, so it needs more columns than rows."""

    block_side: float
    rows: int
    columns: int

    @staticmethod
    def within(budget: int, length: float, focal_length: float) -> "Grain":
        """For so many Gaussians on so many metres of road, and no finer than the photographs."""
        side = BLOCK_SIDE
        while (blocks := length / side * len(_block_edges(side))) > budget / GAUSSIANS_A_BLOCK and side < HALF_WIDTH:
            side *= 2
        useful = side * focal_length / USUAL_DISTANCE
        affordable = (COLUMNS_A_ROW * min(TEXELS_A_GAUSSIAN * budget, MAX_TEXELS) / blocks) ** 0.5
        columns = 2 ** int(np.log2(max(min(1.4 * useful, affordable), COLUMNS_A_ROW)))
        return Grain(side, columns // COLUMNS_A_ROW, columns)


class RoadPicture(NamedTuple):
    course: Course
    grain: Grain
    edges: Tensor
    """[columns + 1] how far aside each column begins"""
    colours: Tensor
    """[rows, columns, 3] mostly from the closest frames; NaN where none saw the ground"""
    pixel: Tensor
    """[rows, columns] of blocks: the size of the smallest pixel that shows it, or infinity if it is mostly hidden"""

    @property
    def row_length(self) -> float:
        return self.grain.block_side / self.grain.rows


def _block_edges(side: float) -> Tensor:
    edges, width = [0.0], side
    while edges[-1] < HALF_WIDTH:
        width *= WIDENING if edges[-1] >= NEARBY else 1
        edges.append(min(edges[-1] + width, HALF_WIDTH))
    return torch.tensor([-edge for edge in edges[:0:-1]] + edges)


def _planes(keyframe: Keyframe) -> Tensor:
    """[1, 5, H, W] its colours, where they are not masked, and its inverse depths."""
    (rgb, keep), inverse_depth = keyframe.photo, keyframe.inverse_depth.float().nan_to_num()
    is_kept = torch.ones(rgb.shape[:2]) if keep is None else torch.from_numpy(keep).float()
    return torch.dstack([images.to_tensor(rgb), is_kept, inverse_depth]).permute(2, 0, 1)[None]


def _choose_blocks(corners: Tensor, keyframes: Sequence[Keyframe]) -> tuple[list[Tensor], Tensor]:
    """From [N, 4, 3] corners: the blocks that each frame paints, and each block's smallest pixel."""
    best, in_view, in_clear = torch.zeros(3, len(corners))
    pixel, offers = torch.full((len(corners),), torch.inf), []
    for keyframe, seen in zip(keyframes, sightings(corners, keyframes, REACH), strict=True):
        clear, says = seen.is_seen & is_clear(seen.found, seen.depths), closeness(seen.depths)
        offers.append((seen.rows, (says * seen.is_seen).amax(1)))
        best.scatter_reduce_(0, seen.rows, (says * clear).amin(1), "amax")
        in_view.index_add_(0, seen.rows, (says * seen.is_seen).sum(1))
        in_clear.index_add_(0, seen.rows, (says * clear).sum(1))
        pixel.scatter_reduce_(0, seen.rows, (seen.depths / keyframe.camera.fx).where(clear, torch.inf).amin(1), "amin")
    chosen = [rows[says > LEAST_SAY * best[rows]] for rows, says in offers]
    # Where something mostly stands in front, what shows is that thing, in the pixels where stereo missed it.
    return chosen, pixel.where(in_clear > in_view / 2, torch.inf)


def _painted(corners: Tensor, grain: Grain, keyframes: Sequence[Keyframe], chosen: Sequence[Tensor]) -> Tensor:
    """[N, 3, texels] for each block."""
    along, across = ((torch.arange(count) + 0.5) / count for count in (grain.rows, grain.columns))
    blend = torch.kron(torch.stack([1 - along, along]), torch.stack([1 - across, across]))
    sums = torch.zeros(len(corners), 4, blend.shape[1])
    for keyframe, rows in zip(keyframes, chosen, strict=True):
        camera = keyframe.camera
        projected = (corners[rows] - corners.new_tensor(camera.position)) @ corners.new_tensor(camera.grid_matrix.T)
        x, y, depths = projected.permute(2, 0, 1) @ blend
        grid = torch.stack([x, y], dim=-1) / depths.clamp(min=1e-6)[..., None]
        found = F.grid_sample(_planes(keyframe), grid[None], align_corners=False)[0]
        says = closeness(depths) * ((found[3] > 0.999) & is_clear(found[4], depths))
        sums.index_add_(0, rows, (found[:4] * says).transpose(0, 1))
    return sums[:, :3] / sums[:, 3:]


def road_picture(course: Course, ground: Ground, keyframes: Sequence[Keyframe], grain: Grain) -> RoadPicture:
    alongs, asides = torch.arange(0, course.length, grain.block_side), _block_edges(grain.block_side)
    nodes = ground.dropped(course.place(*torch.meshgrid(alongs, asides, indexing="ij")))
    corners = torch.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, :-1], nodes[1:, 1:]], dim=2)
    shape, corners = corners.shape[:2], corners.flatten(0, 1)
    chosen, pixel = _choose_blocks(corners, keyframes)
    is_on_ground = ground.height_above(corners).isfinite().all(1)
    blocks = _painted(corners, grain, keyframes, [rows[is_on_ground[rows]] for rows in chosen])
    colours = blocks.view(*shape, 3, grain.rows, grain.columns).permute(0, 3, 1, 4, 2).flatten(0, 1).flatten(1, 2)
    edges = F.interpolate(asides[None, None], colours.shape[1] + 1, mode="linear", align_corners=True)[0, 0]
    return RoadPicture(course, grain, edges, colours, pixel.view(shape))
