"""How well the recording saw what a new camera sees."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.filters import pick_pixels, resample

# Training frames are sought this many metres ahead of the camera. Those behind it see the road at its wheels.
WITNESS_OFFSETS = (0.0, -5.0, -12.0, -28.0, 8.0)
GRID_WIDTH = 60
# Seeing a surface from this many radians away costs a factor of e.
ANGLE = 0.6


def confidence_map(
    camera: Camera, depth: Tensor, opacity: Tensor, witnesses: Sequence[tuple[Camera, Tensor | None]]
) -> Tensor:
    """[H, W] from 0 to 1: high where a training frame saw that point, from a like direction, in as much detail.

    A witness is a training camera and, if known, its inverse depths, which tell what was hidden from it.
    """
    coarse = camera.within(GRID_WIDTH)
    depth = pick_pixels(depth, coarse.size).cpu()
    points, directions = coarse.lift(depth), F.normalize(coarse.rays(), dim=-1)
    best = torch.zeros_like(depth)
    for witness, surface in witnesses:
        surface = torch.zeros(1, 1) if surface is None else surface
        found, distance, inside = witness.resized(*surface.shape[::-1]).look_up(surface, points)
        cosine = (F.normalize(points - points.new_tensor(witness.position), dim=-1) * directions).sum(-1)
        detail = (depth * (witness.fx / camera.fx) / distance).clamp(0, 1).sqrt()
        merit = detail * torch.exp(-(2 - 2 * cosine).clamp(min=0).sqrt() / ANGLE)
        best = torch.maximum(best, merit.where(inside & ~(found * distance > 1.5), 0))
    return resample(best.to(opacity.device), camera.size) * opacity
