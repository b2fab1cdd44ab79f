"""Kerbs, hedges and banks: stereo is rough on them frame by frame, but they keep their shape along the road. In metres.

Around a course, they have one radius for each distance along it and each angle, which is 0 straight down and positive
to the right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import Tensor

from hgs_nerfstudio.geometry.course import SPACING, Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.splats.start import ROAD_CLEARANCE
from hgs_nerfstudio.survey.painting import Keyframe

# Votes are counted by metres along, radians of angle, and the logarithm of the radius; and blurred by so many bins.
STEP, TURN, GROWTH, POOLING = SPACING, np.radians(0.5), 0.025, (1.5, 0.5, 1.5)
WIDEST_ANGLE, NEAREST, FURTHEST = np.radians(86), 1.0, 25.0
ANGLES, RADII = round(2 * WIDEST_ANGLE / TURN), round(np.log(FURTHEST / NEAREST) / GROWTH)
# Depth maps vote at this width, and from no further away than this many times a point's radius.
VOTING_WIDTH, REACH = 480, 5.0
# A radius counts if this share of its votes lie within so many bins of it, and they are at least this many.
MIN_SHARE, NEAR_BINS, MIN_VOTES = 0.5, 4, 0.5
STEPS_AT_ONCE, HALO = 100, 6
# Neighbouring radii whose logarithms differ by more than this are of different things.
MAX_JUMP = 0.12
# A verge is led in over this many steps, if it goes on for this share of as many.
LEAD_IN, STEADY_SHARE = 16, 0.6
# So it must over this many steps, before or after each place.
GOES_ON = 24
# Points are laid this many to a bin, along and around.
FINENESS = 10, 2


class Verges(NamedTuple):
    course: Course
    log_radii: Tensor
    """[steps, ANGLES] NaN where there is none"""

    def covers(self, points: Tensor) -> Tensor:
        """Whether each of [N, 3] points is a rougher measure of it."""
        steps, angles, radii = _bins(self.course, points).unbind(1)
        rows, columns = steps.long().clamp(0, len(self.log_radii) - 1), angles.long().clamp(0, ANGLES - 1)
        is_inside = (steps.floor() == rows) & (angles.floor() == columns)
        return is_inside & ((self.log_radii[rows, columns] - GROWTH * radii).abs() < 2 * MAX_JUMP)

    def feet(self) -> Tensor:
        """[steps, 2] how far aside the nearest is on the left, which is negative, and on the right; or infinitely."""
        sines = ((torch.arange(ANGLES) + 0.5) * TURN - WIDEST_ANGLE).sin().abs()
        asides = (NEAREST * self.log_radii.exp() * sines).nan_to_num(torch.inf)
        return asides.unflatten(1, (2, -1)).amin(-1) * torch.tensor([-1, 1])

    def points(self) -> Tensor:
        fine = F.interpolate(self.log_radii[None, None], scale_factor=FINENESS, mode="bilinear")[0, 0]
        slopes = torch.stack([slope * count for slope, count in zip(torch.gradient(fine), FINENESS, strict=True)])
        is_surface = (slopes.abs() < MAX_JUMP).all(0)
        return _placed(self.course, (is_surface.nonzero() + 0.5) / torch.tensor(FINENESS), fine[is_surface])


def _bins(course: Course, points: Tensor) -> Tensor:
    """[N, 3] in bins, whose middles lie at halves."""
    along, aside, above = course.locate(points)
    angles, radii = torch.atan2(aside, -above), torch.hypot(aside, above)
    return torch.stack([along / STEP, (angles + WIDEST_ANGLE) / TURN, (radii / NEAREST).log() / GROWTH], dim=1)


def _placed(course: Course, bins: Tensor, log_radii: Tensor) -> Tensor:
    angles, radii = bins[..., 1] * TURN - WIDEST_ANGLE, NEAREST * log_radii.exp()
    return course.place(bins[..., 0] * STEP, radii * angles.sin()) - (radii * angles.cos())[..., None] * course.up


def _votes(course: Course, keyframes: Sequence[Keyframe]) -> np.ndarray:
    """[N, 3] in bins."""
    votes = []
    for keyframe in keyframes:
        camera = keyframe.camera.within(VOTING_WIDTH)
        depths = 1 / pick_pixels(keyframe.inverse_depth, camera.size).float()
        is_low = (depths < REACH * FURTHEST) & (camera.rays() @ course.up < 0)
        bins = _bins(course, camera.lift(depths)[is_low])
        votes.append(bins[depths[is_low] < REACH * NEAREST * (GROWTH * bins[:, 2]).exp()])
    return torch.cat(votes).numpy()


def _winners(votes: np.ndarray, first: int, count: int) -> Tensor:
    """[count, ANGLES] logarithms of radii, for the steps from `first` on."""
    shape = count + 2 * HALO, ANGLES, RADII
    bins = np.floor(votes).astype(int) - [first - HALO, 0, 0]
    counts = np.bincount(
        np.ravel_multi_index(bins[((bins >= 0) & (bins < shape)).all(1)].T, shape), None, np.prod(shape)
    )
    pooled = torch.from_numpy(
        gaussian_filter(counts.reshape(shape).astype(np.float32), POOLING, truncate=3)[HALO:-HALO]
    )
    near = (pooled.argmax(-1, keepdim=True) + torch.arange(-NEAR_BINS, NEAR_BINS + 1)).clamp(0, RADII - 1)
    support = pooled.gather(-1, near)
    is_sure = support.sum(-1) > (MIN_SHARE * pooled.sum(-1)).clamp(min=MIN_VOTES)
    return (GROWTH * (support * (near + 0.5)).sum(-1) / support.sum(-1)).where(is_sure, torch.nan)


def _standing_on_the_ground(log_radii: Tensor, course: Course, ground: Ground) -> Tensor:
    """Where it is too low for stereo to tell, what stands above goes straight down, as a kerb does."""
    bins = torch.stack(torch.meshgrid(*(torch.arange(side) + 0.5 for side in log_radii.shape), indexing="ij"), dim=-1)
    is_standing = ground.height_above(_placed(course, bins, log_radii)) > ROAD_CLEARANCE
    log_sines = (bins[..., 1] * TURN - WIDEST_ANGLE).sin().abs().log()
    log_asides, middle = (log_radii + log_sines).where(is_standing, torch.nan), ANGLES // 2
    for column in range(1, middle):
        for own, outer in ((column, column - 1), (-column - 1, -column)):
            log_asides[:, own] = log_asides[:, own].where(is_standing[:, own], log_asides[:, outer])
    walls = log_asides - log_sines
    return walls.where(ground.height_above(_placed(course, bins, walls)) > 0, torch.nan)


def _steady(log_radii: Tensor) -> Tensor:
    """Without what does not go on along the road, as a parked car does not. Its own points know it better."""
    around = F.pad(log_radii, (0, 0, GOES_ON, GOES_ON), value=torch.nan).unfold(0, GOES_ON + 1, 1)
    before, after = (
        ((own - log_radii[..., None]).abs() < MAX_JUMP).float().mean(-1)
        for own in (around[:-GOES_ON], around[GOES_ON:])
    )
    return log_radii.where(torch.maximum(before, after) > STEADY_SHARE, torch.nan)


def _led_in(log_radii: Tensor) -> Tensor:
    """Stereo needs frames behind, so it misses the first metres that a drive sees. They take after the next."""
    is_known = log_radii.isfinite()
    firsts, steps = is_known.byte().argmax(0), torch.arange(len(log_radii))[:, None]
    following = (firsts + torch.arange(LEAD_IN)[:, None]).clamp(max=len(log_radii) - 1)
    is_steady = is_known.gather(0, following).float().mean(0) > STEADY_SHARE
    is_missed = (steps < firsts) & (steps >= firsts - LEAD_IN) & is_steady
    return log_radii.gather(0, following).nanmedian(0).values.where(is_missed, log_radii)


def find_verges(course: Course, ground: Ground, keyframes: Sequence[Keyframe]) -> Verges:
    votes, steps = _votes(course, keyframes), len(course.points)
    votes = votes[votes[:, 0].argsort()]
    log_radii, voted = torch.full((steps, ANGLES), torch.nan), votes[:, 0].clip(0, steps).astype(int)
    end = voted.max(initial=0)
    for first in range(voted.min(initial=steps), end, STEPS_AT_ONCE):
        count = min(STEPS_AT_ONCE, end - first)
        start, stop = votes[:, 0].searchsorted([first - HALO, first + count + HALO])
        log_radii[first : first + count] = _winners(votes[start:stop], first, count)
    return Verges(course, _standing_on_the_ground(_led_in(_steady(log_radii)), course, ground))
