"""From depth maps to one cloud: keep what other frames confirm, and take each surface from its closest frame."""

from collections.abc import Sequence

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


def confirm(cameras: Sequence[Camera], maps: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """The maps, with NaN wherever too few neighbouring frames agree."""
    confirmed = []
    for camera, own, others in zip(cameras, maps, nearest_frames(cameras, NEIGHBOURS), strict=True):
        known = own.isfinite()
        points = camera.lift(1 / own.to(device).float())[known]
        votes = torch.stack([_agrees(cameras[other], maps[other], points)[0] for other in others]).sum(0)
        known[known.clone()] = votes.cpu() >= min(MIN_AGREEING, len(others))
        confirmed.append(own.where(known, torch.nan))
    return confirmed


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
