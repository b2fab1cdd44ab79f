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
# A normal is taken between the points so many pixels to each side.
SPAN = 2


def _normals(points: Tensor, pixels: Tensor) -> Tensor:
    """[N, 3] facing the camera, at the numbered pixels of an [H, W, 3] map of world points; zero beside holes."""
    width = points.shape[1]
    padded = F.pad(points, (0, 0, SPAN, SPAN, SPAN, SPAN), value=torch.nan)
    places = (pixels // width + SPAN) * padded.shape[1] + pixels % width + SPAN
    across, down = (
        padded.flatten(0, 1).index_select(0, places + step) - padded.flatten(0, 1).index_select(0, places - step)
        for step in (SPAN, SPAN * padded.shape[1])
    )
    return F.normalize(torch.linalg.cross(down, across), dim=-1, eps=1e-30).nan_to_num()


def _agrees(camera: Camera, inverse_depth: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Whether a frame's map has a surface at each point, and the size of its pixel there."""
    found, depth, inside = camera.look_up(inverse_depth.to(points.device).float(), points)
    return inside & ((found * depth - 1).abs() < TOLERANCE), depth / camera.fx


def sifted(camera: Camera, inverse_depth: Tensor, keeps: Callable[[Tensor], Tensor], device: torch.device) -> Tensor:
    """The map, with NaN wherever `keeps` is false of its [N, 3] world points."""
    pixels = inverse_depth.flatten().isfinite().nonzero()[:, 0]
    points = camera.lift(1 / inverse_depth.to(device).float()).flatten(0, 1).index_select(0, pixels.to(device))
    return inverse_depth.flatten().index_fill(0, pixels[~keeps(points).cpu()], torch.nan).view_as(inverse_depth)


def _is_confirmed(witnesses: Sequence[tuple[Camera, Tensor]], points: Tensor) -> Tensor:
    votes = torch.stack([_agrees(*witness, points)[0] for witness in witnesses]).sum(0, dtype=torch.uint8)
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
        points, pixels = camera.lift(depth), depth.flatten().isfinite().nonzero()[:, 0]
        # Most points go to one of the nearest frames, and the rest need not look at those.
        for some in (others[:2], others[2:]):
            own, own_depth = points.flatten(0, 1).index_select(0, pixels), depth.flatten().index_select(0, pixels)
            is_closest, own_pixel = torch.ones_like(pixels, dtype=torch.bool), own_depth / camera.fx
            for other in some:
                agrees, pixel = _agrees(cameras[other], maps[other], own)
                is_closest &= ~(agrees & (pixel < own_pixel))
            pixels = pixels[is_closest]
        colours = torch.from_numpy(frames[index].load().rgb).to(device)
        columns = (values.flatten(0, 1).index_select(0, pixels) for values in (points, colours))
        parts.append([column.cpu() for column in (*columns, _normals(points, pixels))])
    return Cloud(*map(torch.cat, zip(*parts, strict=True)))
