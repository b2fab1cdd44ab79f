"""Exact points on the road, by matching in windows that lie along it.

General stereo is a tenth of a metre out on a surface this slanted, and invents depths for lines that run along the
drive. From two lanes away, that moves a marking by several times its width.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import box_sum, pad_edges, resample
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.seeding.matching_cost import Matcher, StereoView
from hgs_nerfstudio.seeding.neighbours import nearest_frames
from hgs_nerfstudio.seeding.stereo import lowest

# Only the nearest road is matched precisely enough: up to this many times as far as the nearest in view.
REACH, SOURCES = 3.0, 3
# Each hypothesis is the ground seen this much nearer than the last.
HYPOTHESES, RATIO = 15, 1.02
# A match counts if its cost is low, and higher by MARGIN three hypotheses to either side.
MAX_COST, MARGIN = 0.25, 0.15
# The ground is smooth, so its depths are found in a picture so many times smaller.
COARSENESS = 4
# The share of a window's gradient that must lie along its motion.
MIN_CROSSING = 0.12
# Kerbs and verges lie within CLEARANCE metres of a CROWD of points at the STANDING heights of hedges and cars.
CLEARANCE, CROWD, STANDING = 1.5, 12, (0.35, 1.2)


def _lower_part(view: StereoView, top: int) -> StereoView:
    camera = view.camera
    return StereoView(camera.window(0, top, camera.width, camera.height - top), view.grey[top:])


def _is_cut_across(view: StereoView, motion: np.ndarray) -> Tensor:
    """Whether a window's edges cross the way that it moves. Along a kerb, pose error alone makes the best match."""
    camera = view.camera
    rays, (x, y, z) = camera.at(np.eye(4)).rays(), motion @ camera.rotation
    down, across = y - z * rays[:, :1, 1], x - z * rays[:1, :, 0]
    slope_down, slope_across = torch.gradient(view.grey)
    along = (slope_down * down + slope_across * across).square() / (down.square() + across.square()).clamp(min=1e-24)
    return box_sum(pad_edges(along - MIN_CROSSING * (slope_down.square() + slope_across.square()), 2)) > 0


def _points(view: StereoView, others: Sequence[StereoView], ground: Ground) -> Tensor:
    depth = 1 / resample(1 / ground.depth_map(view.camera.shrunk(COARSENESS)), view.camera.size)
    is_near = depth < REACH * depth.nan_to_num(torch.inf).min()
    if is_near.sum() < 100:
        return torch.zeros(0, 3)
    top = int(is_near.any(1).nonzero()[0])
    view, depth, is_near = _lower_part(view, top), depth[top:], is_near[top:]
    sample = view.camera.lift(depth).flatten(0, 1)[::47][is_near.flatten()[::47]]
    overlaps = [other.camera.look_up(other.grey, sample)[2].float().mean().item() for other in others]
    # Frames behind see all of this one's road. Among equals, the nearest come first.
    sources = [others[index] for index in np.argsort(-np.round(overlaps, 1), kind="stable")[:SOURCES]]
    steps = torch.arange(HYPOTHESES)[:, None, None] - HYPOTHESES // 2
    costs = Matcher(view, sources).costs(RATIO**steps * (1 / depth).nan_to_num())
    cost, index = lowest(costs)
    beside = torch.minimum(
        *(costs.gather(0, (index[None] + step).round().long().clamp(0, HYPOTHESES - 1)) for step in (-3, 3))
    )
    is_sure = is_near & (cost < MAX_COST) & (beside[0] > cost + MARGIN)
    is_sure &= _is_cut_across(view, sources[0].camera.position - view.camera.position)
    return view.camera.lift(depth / RATIO ** (index - HYPOTHESES // 2))[is_sure]


def road_points(cameras: Sequence[Camera], photos: Sequence[Photo], cloud: Tensor, ground: Ground) -> Tensor:
    """[N, 3] from photographs at the cameras' size, near a rough `ground`, and clear of what stands in `cloud`."""

    @lru_cache(4 * SOURCES)
    def view(index: int) -> StereoView:
        return StereoView.of(cameras[index], photos[index], torch.device("cpu"))

    found = [torch.zeros(0, 3)]
    for index, others in enumerate(nearest_frames(cameras, 2 * SOURCES) if len(cameras) > 1 else ()):
        found.append(_points(view(index), list(map(view, others)), ground))
    points, heights = torch.cat(found), ground.height_above(cloud)
    standing = KDTree(ground.dropped(cloud[(heights > STANDING[0]) & (heights < STANDING[1])]).numpy())
    return points[standing.query(points.numpy(), [CROWD], workers=-1)[0][:, 0] > CLEARANCE]
