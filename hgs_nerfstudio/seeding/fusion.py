"""From depth maps to one cloud: keep what other frames confirm, and take each surface from its closest frame."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.neighbours import nearest_frames

# A depth is kept if MIN_AGREEING of a frame's NEIGHBOURS have it too, to within TOLERANCE of itself.
NEIGHBOURS, MIN_AGREEING = 6, 2
TOLERANCE = 0.04


def normal_map(points: Tensor) -> Tensor:
    """[H, W, 3] unit normals that face the camera, from a map of world points; zero beside holes."""
    padded = F.pad(points, (0, 0, 2, 2, 2, 2), value=torch.nan)
    across, down = padded[2:-2, 4:] - padded[2:-2, :-4], padded[4:, 2:-2] - padded[:-4, 2:-2]
    return F.normalize(torch.linalg.cross(down, across), dim=-1, eps=1e-30).nan_to_num()


def _agrees(camera: Camera, inverse_depth: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Whether a frame's map has a surface at each point, and the size of its pixel there."""
    found, depth, inside = camera.look_up(inverse_depth.to(points.device), points)
    return inside & ((found * depth - 1).abs() < TOLERANCE), depth / camera.fx


def sifted(camera: Camera, inverse_depth: Tensor, keeps: Callable[[Tensor], Tensor], device: torch.device) -> Tensor:
    """The map, with NaN wherever `keeps` is false of its [N, 3] world points."""
    is_known = inverse_depth.isfinite()
    points = camera.lift(1 / inverse_depth.to(device).float())[is_known]
    return inverse_depth.where(is_known.masked_scatter(is_known, keeps(points).cpu()), torch.nan)


def _is_confirmed(witnesses: Sequence[tuple[Camera, Tensor]], points: Tensor) -> Tensor:
    votes = torch.stack([_agrees(*witness, points)[0] for witness in witnesses]).sum(0)
    return votes >= min(MIN_AGREEING, len(witnesses))


def confirm(cameras: Sequence[Camera], maps: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """The maps, with NaN wherever too few neighbouring frames agree."""
    views = list(zip(cameras, maps, strict=True))
    return [
        sifted(*view, partial(_is_confirmed, [views[other] for other in others]), device)
        for view, others in zip(views, nearest_frames(cameras, NEIGHBOURS), strict=True)
    ]


def fuse(frames: Sequence[Frame], maps: Sequence[Tensor], device: torch.device) -> Cloud:
    cameras, parts = [frame.camera for frame in frames], []
    for index, others in enumerate(progress(nearest_frames(cameras, 2 * NEIGHBOURS), "Fusing")):
        camera, depth = cameras[index], 1 / maps[index].to(device).float()
        points, known = camera.lift(depth), depth.isfinite()
        colours = torch.from_numpy(frames[index].load().rgb).to(device)
        cloud = Cloud(points, colours, normal_map(points)).select(known)
        own_pixel, is_closest = depth[known] / camera.fx, torch.ones_like(cloud.points[:, 0], dtype=torch.bool)
        for other in others:
            agrees, pixel = _agrees(cameras[other], maps[other], cloud.points)
            is_closest &= ~(agrees & (pixel < own_pixel))
        parts.append([column.cpu() for column in cloud.select(is_closest)])
    return Cloud(*map(torch.cat, zip(*parts, strict=True)))
