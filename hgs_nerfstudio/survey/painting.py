"""Colouring known surfaces from the photographs that saw them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Photo

# A point is hidden if stereo found something this many times nearer.
HIDING_RATIO = 1.15
# A frame's say in a colour falls with this power of its distance, which is counted in about this many metres.
FALLOFF, USUAL_DISTANCE = 6, 10.0


class Keyframe(NamedTuple):
    """A training frame at the size and pose of its inverse-depth map."""

    camera: Camera
    photo: Photo
    inverse_depth: Tensor
    sensor: str


class Sighting(NamedTuple):
    rows: Tensor
    """[M] the groups of points that a frame may see; the rest is [M, S], for each point in them."""
    colours: Tensor
    is_seen: Tensor
    depths: Tensor
    found: Tensor
    """The frame's own inverse depth in that direction."""


def is_clear(found: Tensor, depths: Tensor) -> Tensor:
    """Whether nothing stands before points at these depths, by the inverse depths found in their directions."""
    return ~(found * depths > HIDING_RATIO)


def closeness(depths: Tensor) -> Tensor:
    return (USUAL_DISTANCE / depths.clamp(min=1)) ** FALLOFF


def sightings(groups: Tensor, keyframes: Sequence[Keyframe], reach: float) -> Iterator[Sighting]:
    """What each frame shows of [N, S, 3] tight groups of points, as far as `reach` ahead of it."""
    tree = KDTree(groups[:, 0].numpy(), balanced_tree=False)
    radius = float((groups - groups[:, :1]).norm(dim=-1).numpy().max(initial=0))
    for camera, (rgb, keep), inverse_depth, _ in keyframes:
        nearby = tree.query_ball_point(camera.position + camera.rotation[:, 2] * 0.4 * reach, 0.6 * reach)
        rows = torch.from_numpy(np.array(nearby, np.int64))
        rows = rows[camera.may_see(groups[:, 0].index_select(0, rows), radius)]
        places, depths, inside = camera.pixels_under(groups.index_select(0, rows))
        colours, found = (picture.flatten(0, 1)[places] for picture in (torch.from_numpy(rgb), inverse_depth))
        is_seen = inside if keep is None else inside & torch.from_numpy(keep).flatten()[places]
        yield Sighting(rows, colours / 255, is_seen, depths, found.float())


def mean_colour(keyframes: Sequence[Keyframe]) -> Tensor:
    return images.to_tensor(keyframes[len(keyframes) // 2].photo.rgb).mean((0, 1))


def fill_unseen(points: Tensor, colours: Tensor, fallback: Tensor) -> Tensor:
    """A point whose colour is NaN takes the median of the nearest that have one."""
    is_seen = colours[:, 0].isfinite()
    if not is_seen.any():
        return fallback.expand_as(points)
    ranks = list(range(1, min(40, int(is_seen.sum())) + 1, 3))
    nearest = KDTree(points[is_seen].numpy()).query(points[~is_seen].numpy(), ranks, workers=-1)[1]
    return colours.index_put((~is_seen,), colours[is_seen][nearest].median(1).values)


def paint(points: Tensor, keyframes: Sequence[Keyframe], reach: float) -> Tensor:
    """[N, 3] mostly from the closest frames; NaN where none saw the point."""
    sums = torch.zeros(len(points), 4)
    for seen in sightings(points[:, None], keyframes, reach):
        says = closeness(seen.depths) * (seen.is_seen & is_clear(seen.found, seen.depths))
        sums.index_add_(0, seen.rows, F.pad(seen.colours[:, 0], (0, 1), value=1) * says)
    return sums[:, :3] / sums[:, 3:]
