"""Halving the road's Gaussians that are too large for a low or wide camera.

A splat's projection is linear about its centre, so a long one close beneath the camera would veil the whole picture.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.survey.road_layer import WIDTH

# A Gaussian must be this many standard deviations away, for each unit of the tangent at the picture's top or bottom,
# and at least the second.
CLEARANCE, LEAST = 8.0, 5.0
# In metres: a camera counts as at least this far from any.
NEAREST = 0.2
# A road with a median Gaussian longer than this veiled its training cameras too, and its street was fitted to that.
COARSEST = 1.0
MOST_HALVINGS, UNSEEN = 12, -20.0


def _halves(whole: Gaussians) -> Gaussians:
    """Across each one's longest axis, as the survey halves a cell."""
    longest = F.one_hot(whole.scales.argmax(1), 3).float()
    turn, step = F.normalize(whole.quats), F.pad(longest * whole.scales.exp() / (4 * WIDTH), (1, 0))
    back = torch.cat([turn[:, :1], -turn[:, 1:]], dim=1)
    step = quaternions.multiply(quaternions.multiply(turn, step), back)[:, 1:]
    smaller = whole._replace(scales=whole.scales - math.log(2) * longest)
    return _together([smaller._replace(means=whole.means + side * step) for side in (-1, 1)])


def _together(parts: list[Gaussians]) -> Gaussians:
    return Gaussians(*map(torch.cat, zip(*parts, strict=True)))


class CloseRoad:
    def __init__(self, gaussians: Gaussians, is_road: Tensor) -> None:
        """The road's Gaussians keep their places and sizes as they train."""
        is_too_coarse = _lengths(gaussians)[is_road].median() > COARSEST
        self._rows = (is_road & ~is_too_coarse).nonzero()[:, 0]
        self._means, self._lengths = gaussians.means.detach()[self._rows], _lengths(gaussians)[self._rows]

    def refined(self, gaussians: Gaussians, camera: Camera) -> Gaussians:
        """The same ones, if none is too close."""
        position = self._means.new_tensor(camera.position)
        clearance = max(LEAST, CLEARANCE * max(camera.cy, camera.height - camera.cy) / camera.fy)

        def is_close(means: Tensor, lengths: Tensor) -> Tensor:
            return clearance * lengths > (means - position).norm(dim=1).clamp(min=NEAREST)

        rows = self._rows[is_close(self._means, self._lengths)]
        if not len(rows):
            return gaussians
        parts, pending = [gaussians], gaussians.select(rows)
        for _ in range(MOST_HALVINGS):
            halves = _halves(pending)
            goes_on = is_close(halves.means, _lengths(halves))
            parts.append(halves.select(~goes_on))
            pending = halves.select(goes_on)
        refined = _together([*parts, pending])
        refined.opacities[rows] = UNSEEN
        return refined


def _lengths(gaussians: Gaussians) -> Tensor:
    return gaussians.scales.detach().amax(1).exp()
