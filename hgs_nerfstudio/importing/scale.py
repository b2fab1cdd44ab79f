"""A video's metres: from the camera's height above the road, and the width of its lane."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hgs_nerfstudio.imaging.seams import best_seam
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.options import VideoOptions
from hgs_nerfstudio.scene.road_plane import Glance, RoadPair, RoadPlane, heights_around, peakedness


class Guess(NamedTuple):
    metres: float
    doubt: float
    """A standard deviation, as a share."""


# Lanes are 3.0 to 3.75 m wide, and a camera behind a windscreen is 1.1 to 2 m up.
USUAL_LANE, USUAL_HEIGHT = Guess(3.45, 0.07), Guess(1.45, 0.2)
# One camera's scale drifts, which shows as a change of its height. That is sought within MAX_DRIFT, from every
# STRIDE-th step, pooled over about POOLED of those. It is undone if it exceeds MIN_DRIFT, which is more than its noise.
MAX_DRIFT, STRIDE, POOLED, MIN_DRIFT = 1.0, 2, 15, 0.15


def camera_height(lane_in_heights: float | None, options: VideoOptions) -> tuple[float, str]:
    """In metres, and what that rests on."""
    given_height, given_lane = options.camera_height, options.lane_width
    if lane_in_heights is None:
        unused = " No pair of lane lines was found, so --lane-width is not used." if given_lane else ""
        if given_height:
            return given_height, f"The camera is {given_height:.2f} m above the road, as given.{unused}"
        height = USUAL_HEIGHT.metres
        return height, (
            f"With no lane to measure, the camera is assumed to be a usual {height} m above the road. --camera-height "
            f"sets the true one.{unused}"
        )
    if given_height:
        height, basis = given_height, "from the given height" + (", which overrides --lane-width" if given_lane else "")
    elif given_lane:
        height, basis = given_lane / lane_in_heights, "from the given width"
    else:
        logarithms = np.log([USUAL_LANE.metres / lane_in_heights, USUAL_HEIGHT.metres])
        height = float(np.exp(np.average(logarithms, weights=[USUAL_LANE.doubt**-2, USUAL_HEIGHT.doubt**-2])))
        basis = (
            f"assumed from their measured ratio, a usual lane of {USUAL_LANE.metres} m and a usual height of "
            f"{USUAL_HEIGHT.metres} m. --lane-width or --camera-height sets the true one"
        )
    return height, f"The lane is {height * lane_in_heights:.2f} m wide and the camera {height:.2f} m above it: {basis}."


def drift(frames: Sequence[Frame], plane: RoadPlane) -> np.ndarray:
    """For each step of one camera, by what factor it is too long."""
    heights, pairs = heights_around(plane.height, MAX_DRIFT), list(pairwise(frames))
    roads = (RoadPair(Glance.of(first), Glance.of(second)) for first, second in pairs[::STRIDE])
    peaks = peakedness(np.stack([road.correlations(heights, plane.roll) for road in roads]))
    ridge = best_seam(gaussian_filter1d(peaks, POOLED / 2, axis=0))[0]
    # Where the road is blank, the ridge wanders, so the stretches around speak for it.
    say = gaussian_filter1d(peaks[np.arange(len(ridge)), ridge], POOLED / 2).clip(1e-3) ** 2
    excess = gaussian_filter1d(say * np.log(heights[ridge] / plane.height), POOLED / 2) / gaussian_filter1d(
        say, POOLED / 2
    )
    if np.ptp(excess) < MIN_DRIFT:
        return np.ones(len(pairs))
    return np.exp(np.interp(np.arange(len(pairs)), STRIDE * np.arange(len(excess)), excess))
