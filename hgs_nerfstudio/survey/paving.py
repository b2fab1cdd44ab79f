"""How far the road is paved to each side of a course, by its picture's colours. In metres."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import median_filter, uniform_filter1d
from torch import Tensor

from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.course import SPACING, Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.survey.painting import Keyframe, mean_colour
from hgs_nerfstudio.survey.road_pattern import PLAIN_PERIOD, completed
from hgs_nerfstudio.survey.road_picture import Grain, road_picture

GRAIN = Grain(SPACING, rows=1, columns=2)
# The vehicle has driven on this much to each side, so those are the road's colours, in sun and shade, but for this
# share at either extreme.
DRIVEN, RARE = 0.8, 0.1
# As shares of its brightness, paving is at most this much greener or less green, and this much redder than it is blue.
# Shade only makes it bluer.
GREENNESS, REDNESS = 0.09, 0.4
# An edge is this wide, which no line of paint is, and this long, which no arrow is.
EDGE_WIDTH, EDGE_LENGTH = 0.75, 6.0


def _is_paved(colours: Tensor, asides: Tensor) -> Tensor:
    red, green, blue = (colours / (colours.mean(-1, keepdim=True) + 0.05)).unbind(-1)
    tints = torch.stack([green - (red + blue) / 2, red - blue], dim=-1)
    driven = tints[:, asides.abs() < DRIVEN].nanmedian(1).values
    least, most = driven.nanquantile(tints.new_tensor([RARE, 1 - RARE]), dim=0)
    greener, redder = (tints - tints.clamp(least, most)).unbind(-1)
    return (greener.abs() < GREENNESS) & (redder < REDNESS)


def steadied(edges: np.ndarray) -> Tensor:
    """From [N, 2] at a course's points."""
    return torch.from_numpy(median_filter(edges, (round(2 * EDGE_LENGTH / SPACING) + 1, 1), mode="nearest"))


def find_carriageway(course: Course, ground: Ground, keyframes: Sequence[Keyframe]) -> Carriageway:
    """Grey kerbs and pavements count as a part of it."""
    picture = road_picture(course, ground, keyframes, GRAIN)
    asides = (picture.edges[1:] + picture.edges[:-1]) / 2
    is_paved = _is_paved(completed(picture, PLAIN_PERIOD, mean_colour(keyframes)), asides)
    width = round(EDGE_WIDTH * GRAIN.columns / GRAIN.block_side)
    is_verge = (uniform_filter1d(is_paved.float().numpy(), width) < 0.5) & (asides.abs() > DRIVEN).numpy()
    is_verge[:, [0, -1]] = True
    verges = np.where(is_verge, asides.numpy(), np.nan)
    edges = np.stack([np.nanmax(verges[:, asides < 0], axis=1), np.nanmin(verges[:, asides > 0], axis=1)], axis=1)
    return Carriageway(course, steadied(np.pad(edges, ((0, len(course.points) - len(edges)), (0, 0)), mode="edge")))
