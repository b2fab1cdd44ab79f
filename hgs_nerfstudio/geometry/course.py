"""Coordinates that follow a drive: metres along it, and metres aside to the right."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.poses import unit

# In metres: between the line's points, and the length over which a driver's weaving is smoothed out of it.
SPACING, SMOOTHING = 0.5, 3.0
# A bend goes on past an end if it has held for this length, to within this, at a radius between these. A tighter one is
# a junction's, and a wider one may be the driver's.
BEND_LENGTH, BEND_TOLERANCE, BEND_RADII = 36.0, 0.08, (80.0, 600.0)


def _evenly_spaced(points: np.ndarray) -> np.ndarray:
    travelled = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    marks = np.arange(0, travelled[-1] + 1e-6, SPACING)
    return np.stack([np.interp(marks, travelled, axis) for axis in points.T], axis=1)


def _onwards(points: np.ndarray, heading: np.ndarray, metres: float) -> np.ndarray:
    """From the last of the points: round a steady bend, or else straight on. A car that stood has its heading."""
    ahead, last = np.arange(SPACING, metres + SPACING, SPACING)[:, None], points[-round(BEND_LENGTH / SPACING) :]
    if len(last) * SPACING > BEND_LENGTH / 2:
        behind = np.vander(SPACING * np.arange(1 - len(last), 1), 3)
        bend, direction, _ = fit = np.linalg.lstsq(behind, last, rcond=None)[0]
        is_steady = np.abs(behind @ fit - last).max() < BEND_TOLERANCE
        if is_steady and 1 / BEND_RADII[1] < 2 * np.linalg.norm(bend) < 1 / BEND_RADII[0]:
            return points[-1] + ahead * direction + ahead**2 * bend
    lead = points[-1] - points[-min(len(points), round(2 * SMOOTHING / SPACING))]
    return points[-1] + ahead * unit(lead if np.linalg.norm(lead) > 2 * SPACING else heading)


class Course:
    """`along` is 0 at its line's first point."""

    def __init__(self, points: Tensor, up: Tensor) -> None:
        """The [N, 3] points are SPACING apart."""
        self.points, self.up, self.length = points, up, SPACING * (len(points) - 1)
        self._rights = F.normalize(torch.linalg.cross(torch.gradient(points, dim=0)[0], up[None]))
        self._tree = KDTree(points.numpy())

    @staticmethod
    def through(positions: np.ndarray, heading: np.ndarray, up: np.ndarray, run_on: float) -> "Course":
        """A smooth line through a vehicle's positions, which runs on past both ends."""
        driven = _evenly_spaced(positions)
        before, after = _onwards(driven[::-1], -heading, run_on)[::-1], _onwards(driven, heading, run_on)
        line, sigma = np.vstack([before, driven, after]), SMOOTHING / SPACING
        # Smoothing would pull the ends in.
        inner = slice(round(3 * sigma), -round(3 * sigma))
        line[inner] = gaussian_filter1d(line, sigma, axis=0)[inner]
        return Course(torch.from_numpy(_evenly_spaced(line)).float(), torch.from_numpy(up).float())

    def _blend(self, values: Tensor, along: Tensor) -> Tensor:
        before = (along / SPACING).floor().clamp(0, len(values) - 2)
        return values[before.long()].lerp(values[before.long() + 1], (along / SPACING - before)[..., None])

    def axes(self, along: Tensor) -> Tensor:
        """[..., 3, 3] whose columns are ahead, left and up: level, so that a pole stays upright on a hill."""
        left = -F.normalize(self._blend(self._rights, along), dim=-1)
        up = self.up.expand_as(left)
        return torch.stack([torch.linalg.cross(left, up), left, up], dim=-1)

    def place(self, along: Tensor, aside: Tensor) -> Tensor:
        """[..., 3] level with the line."""
        return self._blend(self.points, along) + aside[..., None] * self._blend(self._rights, along)

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For [N, 3] points: how far along the line, to the right of it, and above it."""
        along = SPACING * torch.from_numpy(self._tree.query(points.numpy(), workers=-1)[1]).float()
        for _ in range(2):
            along = along + ((points - self._blend(self.points, along)) * self.axes(along)[..., 0]).sum(-1)
        offsets = points - self._blend(self.points, along)
        return along, (offsets * self._blend(self._rights, along)).sum(-1), offsets @ self.up
