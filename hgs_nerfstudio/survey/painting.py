"""Colouring known surfaces from the photographs that saw them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Photo


class Keyframe(NamedTuple):
    """A training frame at the size and pose of its inverse-depth map."""

    camera: Camera
    photo: Photo
    inverse_depth: Tensor


class Sighting(NamedTuple):
    rows: Tensor
    """[M] the groups of points that a frame may see; the rest is [M, S], for each point in them."""
    colours: Tensor
    is_seen: Tensor
    depths: Tensor
    found: Tensor
    """The frame's own inverse depth in that direction."""


def sightings(groups: Tensor, keyframes: Sequence[Keyframe], reach: float) -> Iterator[Sighting]:
    """What each frame shows of [N, S, 3] tight groups of points, as far as `reach` ahead of it."""
    tree = KDTree(groups[:, 0].numpy(), balanced_tree=False)
    radius = float((groups - groups[:, :1]).norm(dim=-1).max())
    for camera, (rgb, keep), inverse_depth in keyframes:
        # A masked pixel gets a negative colour.
        colours = (
            images.to_tensor(rgb) if keep is None else images.to_tensor(rgb) - 2 * torch.from_numpy(~keep)[..., None]
        )
        nearby = tree.query_ball_point(camera.position + camera.rotation[:, 2] * 0.4 * reach, 0.6 * reach)
        rows = torch.from_numpy(np.array(nearby, np.int64))
        rows = rows[camera.may_see(groups[:, 0].index_select(0, rows), radius)]
        found, depths, inside = camera.look_up(
            torch.cat([colours, inverse_depth[..., None]], dim=-1), groups.index_select(0, rows)
        )
        yield Sighting(rows, found[..., :3], inside & (found[..., 0] >= 0), depths, found[..., 3])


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
