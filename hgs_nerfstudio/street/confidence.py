"""How far each pixel of a render can be trusted: whether the recording saw it, and the error to expect if it did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.geometry.vehicle import level_axes
from hgs_nerfstudio.imaging.filters import gaussian_taps, pick_pixels, ramp, resample, smoothed
from hgs_nerfstudio.street.street import SplatRender, Street
from hgs_nerfstudio.street.witnesses import GRID_WIDTH, Witness

# Seeing a surface from this many radians away costs a factor of e.
ANGLE = 0.6
# A point was hidden from a witness if it is this many times as far as what that saw.
HIDDEN = 1.5
# A point that was seen this well counts as wholly seen.
WELL_SEEN = 0.1
# A witness is heard if it has this share of the best one's merit.
HEARD = 0.5
# The error to expect, in shares of white, is how far the photographs disagree with the render beyond their noise, plus
# this multiple of the texture that a new view may misplace. Even a witness's own view misplaces a share of it.
NOISE, TEXTURE, OWN_VIEW = 0.025, 3.0, 0.02
# A wholly new view adds this, for the detail that it lacks.
NOVELTY = 0.02
# This much error halves the confidence.
HALVING = 0.08
NEIGHBOURHOOD = gaussian_taps(0.8, 2)
# In metres: a camera this near a training one is in the open, and one this near the ground is beneath it.
BESIDE, LOWEST = 0.9, 0.05
# A look at the camera's place takes in this many metres around it.
PEEPHOLE = 0.1


class Evidence(NamedTuple):
    """[h, w] each"""

    merit: Tensor
    """1 where a witness saw the same point from the same direction in as much detail."""
    disagreement: Tensor
    texture: Tensor


def is_in_the_open(street: Street, position: np.ndarray, witnesses: Sequence[Witness]) -> bool:
    """Whether it is above the ground, and could be seen from where some witness stood."""
    if street.ground is not None and street.ground.height_above(street.ground.origin.new_tensor(position)) < LOWEST:
        return False
    for eye in (witness.camera.position for witness in witnesses):
        distance = float(np.linalg.norm(position - eye))
        if distance < BESIDE:
            return True
        # Any direction but its own serves as up.
        axes = level_axes(position - eye, np.eye(3)[np.abs(position - eye).argmin()])
        look = street.rasterize(Camera(pose_from(axes, eye), distance / PEEPHOLE, distance / PEEPHOLE, 1, 1, 2, 2))
        depth = look.alpha / look.depth if street.look.inverse_depth else look.depth / look.alpha
        if not (depth < distance).all():
            return True
    return False


def evidence_for(camera: Camera, render: SplatRender, witnesses: Sequence[Witness]) -> Evidence:
    """On the CPU."""
    coarse = camera.within(GRID_WIDTH)
    grey = render.rgb[..., 1]
    edges = F.pad(grey.diff(dim=0).abs(), (0, 0, 0, 1)) + F.pad(grey.diff(dim=1).abs(), (0, 1))
    pooled = F.adaptive_avg_pool2d(torch.cat([render.rgb.permute(2, 0, 1), edges[None]]), coarse.size[::-1]).cpu()
    depth, rays = pick_pixels(render.depth, coarse.size).cpu(), coarse.rays().permute(2, 0, 1).contiguous()
    directions, merits, differences = rays / rays.square().sum(0).sqrt(), [], []
    for witness in witnesses:
        offsets = rays * depth + rays.new_tensor(camera.position - witness.camera.position)[:, None, None]
        x, y, distance = torch.tensordot(rays.new_tensor(witness.camera.grid_matrix), offsets, 1)
        places = torch.stack([x, y], dim=-1) / distance.clamp(min=1e-6)[..., None]
        found = F.grid_sample(witness.planes[None].float(), places[None], padding_mode="border", align_corners=False)[0]
        is_seen = (torch.maximum(x.abs(), y.abs()) < distance) & (found[4] * distance < HIDDEN)
        cosine = (offsets * directions).sum(0) / offsets.square().sum(0).sqrt()
        detail = (depth * (witness.camera.fx / camera.fx) / distance).clamp(0, 1).sqrt()
        merit = found[3] * detail * torch.exp(-(2 - 2 * cosine).clamp(min=0).sqrt() / ANGLE)
        merits.append(merit.where(is_seen, 0))
        differences.append((found[:3] - pooled[:3]).abs().mean(0).nan_to_num_())
    best = torch.stack(merits).amax(0)
    # Leaves that stereo missed may have hidden a point from some, so one that agrees is enough.
    disagreement = torch.stack(differences).where(torch.stack(merits) >= HEARD * best, 1).amin(0)
    return Evidence(best, disagreement * (best > 0), pooled[3])


@torch.no_grad()
def confidence_of(
    street: Street, camera: Camera, render: SplatRender, invented: Tensor, witnesses: Sequence[Witness]
) -> Tensor:
    """[H, W] from 0 to 1, for a render of the empty street."""
    merit, disagreement, texture = evidence_for(camera, render, witnesses)
    misplaced = TEXTURE * texture * (1 + OWN_VIEW - merit)
    errors = (disagreement - NOISE).clamp(min=0) + misplaced + NOVELTY * (1 - merit)
    expected = smoothed(errors[..., None], NEIGHBOURHOOD)[..., 0]
    trust = ramp(merit, 0, WELL_SEEN) * torch.exp2(-expected / HALVING)
    return resample(trust.to(street.device), camera.size) * render.opacity * (1 - invented)
