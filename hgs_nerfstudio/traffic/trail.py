"""All that one camera saw of one body, and a first guess at where it was."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.traffic.spots import GROUND_SIDE, Spots, rays_through

# A trail goes on while this many of its spots do.
MIN_SPOTS = 3
# Its lowest spot is at the ground or above it. So in this share of its frames, that spot is taken to be on the ground.
ON_THE_GROUND = 0.25
# In seconds, over which the first guess is smoothed.
SMOOTHING = 0.3
# In pixels: a mask overstates an outline by this.
MASK_MARGIN = 1.3
# In pixels squared. A flat row of spots says nothing of growth, and one with this spread says half of what it shows.
FLAT = 20.0


class Trail(NamedTuple):
    frames: Sequence[Frame]
    spots: Sequence[Spots]
    """Its own, in each frame."""
    outlines: np.ndarray
    """[T, 4] left, top, right and bottom. NaN where no mask outlines it, or the picture cuts that side."""

    @property
    def times(self) -> np.ndarray:
        return np.array([frame.time for frame in self.frames])

    @property
    def weight(self) -> int:
        return sum(len(own.numbers) for own in self.spots)


def _outline(frame: Frame, own: Spots, others: Spots) -> np.ndarray:
    """In a patch that it shares, it has only the sides that its own spots are nearest to."""
    rectangle = np.median(own.rectangles, axis=0)
    mates = others.pixels[(others.rectangles == rectangle).all(1)]
    is_own = np.abs(rectangle - [0, 0, *frame.camera.size]) >= 1
    if len(mates) >= MIN_SPOTS:
        is_own &= np.r_[own.pixels.min(0) < mates.min(0), own.pixels.max(0) > mates.max(0)]
    return np.where(is_own, rectangle + MASK_MARGIN * np.repeat([1, -1], 2), np.nan)


def trails_of(
    body: Sequence[int], series: Sequence[Frame], spots: Sequence[Spots], has_outlines: bool
) -> Iterator[Trail]:
    """One for each stretch over which it was followed without a break."""
    is_own = [np.isin(each.numbers, body) for each in spots]
    own = [each.select(rows) for each, rows in zip(spots, is_own, strict=True)]
    is_broken = [len(now.shared_with(then)[0].numbers) < MIN_SPOTS for now, then in pairwise(own)]
    for stretch in np.split(np.arange(len(series)), np.flatnonzero(is_broken) + 1):
        if len(stretch) > 1:
            outlines = np.stack([_outline(series[i], own[i], spots[i].select(~is_own[i])) for i in stretch])
            span = slice(stretch[0], stretch[-1] + 1)
            yield Trail(series[span], own[span], outlines if has_outlines else np.nan * outlines)


def _growth(now: Spots, then: Spots) -> float:
    """By its height in the picture, which does not change as it turns."""
    before, after = (own.pixels[:, 1] - own.pixels[:, 1].mean() for own in now.shared_with(then))
    return float((before @ after + FLAT) / (before @ before + FLAT))


def _foot_depth(frame: Frame, spots: Spots, outline: np.ndarray, ground: Ground) -> float:
    foot = np.fmax(spots.pixels[spots.pixels[:, 1].argmax()], [0, outline[3]])
    small, point = frame.camera.within(GROUND_SIDE), frame.camera.position + rays_through(frame.camera, foot[None])
    return float(small.look_up(ground.depth_map(small), torch.from_numpy(point))[0])


def first_guess(trail: Trail, ground: Ground) -> np.ndarray | None:
    """[T, 3] the middle of its spots. Their spread says how its distance changes, and its foot what that is."""
    growths = [_growth(now, then) for now, then in pairwise(trail.spots)]
    nearness = np.cumprod(np.clip([1, *growths], 0.7, 1.4))
    feet = np.array([_foot_depth(*seen, ground) for seen in zip(*trail, strict=True)]) * nearness
    if not np.isfinite(feet).any():
        return None
    depths = np.nanquantile(feet, ON_THE_GROUND) / nearness
    pairs = zip(trail.frames, trail.spots, strict=True)
    rays = np.vstack([rays_through(frame.camera, own.pixels.mean(0)[None]) for frame, own in pairs])
    sigma = SMOOTHING / np.median(np.diff(trail.times))
    offsets = gaussian_filter1d(rays * depths[:, None], sigma, axis=0, mode="nearest")
    return np.stack([frame.camera.position for frame in trail.frames]) + offsets
