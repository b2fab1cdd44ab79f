"""How wide the driven lane is, in heights of the camera."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.signal import find_peaks

from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.road_plane import RoadPlane, pixels_of

# Lengths are in heights of the camera. Each cross-section has a sample every SPACING, as far as HALF_WIDTH aside.
SPACING, HALF_WIDTH = 0.01, 3.4
ASIDE = np.arange(-HALF_WIDTH, HALF_WIDTH, SPACING)
# The road is sampled at these distances ahead, from the nearest that shows LINES_IN_VIEW aside to twice as far.
AHEAD = np.arange(2.0, 14.0, 0.1)
LINES_IN_VIEW = 1.7
# Paint is brighter than the road at this distance to either side, by this share. Dashes are PAINTED_SHARE of a line.
PAINT_CLEARANCE, PAINT_CONTRAST, PAINTED_SHARE = 0.16, 0.12, 0.06
# Arrows and words lie nearer to the path than this, and a lane's width is in this range.
MIN_ASIDE, WIDTH_RANGE = 0.35, (1.0, 3.25)
# A measure pools the frames of this much road, which holds a dash and a gap. So many measures are taken.
POOLED, MEASURES, FRAMES_A_MEASURE = 9.0, 16, 4
# The width is known if this share of the measures are this close to each other.
MIN_AGREEING, AGREEMENT = 0.3, 0.04
# Pictures are read at this size, and have this many levels of noise.
SIDE, NOISE = 960, 4


def _paint(frame: Frame, drive: Sequence[Frame], plane: RoadPlane) -> np.ndarray:
    """For each place across the path ahead, the share of its length that is painted."""
    view = frame.seen_by(frame.camera.within(SIDE))
    rgb, keep = view.load()
    # Without blue, yellow paint is as bright as white.
    brightness = cv2.blur(rgb[..., :2].mean(2, dtype=np.float32), (3, 3))
    if keep is not None:
        brightness[~keep] = np.nan
    travelled, poses = [other.vehicle.travelled for other in drive], np.stack([other.vehicle.pose for other in drive])
    facing = np.sign(frame.camera.rotation[:, 2] @ frame.vehicle.heading)
    wanted = frame.vehicle.travelled + facing * plane.height * AHEAD
    right, down, _, place = (
        np.stack([np.interp(wanted, travelled, values) for values in column.T], axis=1)
        for column in poses[:, :3].transpose(2, 0, 1)
    )
    across = np.cos(plane.roll) * right - np.sin(plane.roll) * down
    middle = place + plane.height * (np.sin(plane.roll) * right + np.cos(plane.roll) * down)
    places = pixels_of(
        view.camera, middle[:, None] + plane.height * ASIDE[:, None] * across[:, None] - view.camera.position
    )
    top_view = cv2.remap(brightness, places, None, cv2.INTER_LINEAR, borderValue=np.nan)
    is_in_view = np.isfinite(top_view[:, np.abs(ASIDE) < LINES_IN_VIEW]).mean(1) > 0.9
    nearest = AHEAD[is_in_view.argmax()]
    top_view, gap = top_view[(nearest <= AHEAD) & (2 * nearest > AHEAD)], round(PAINT_CLEARANCE / SPACING)
    beside = np.maximum(np.roll(top_view, gap, 1), np.roll(top_view, -gap, 1))
    return (top_view > (1 + PAINT_CONTRAST) * beside + NOISE).mean(0)


def _width(paint: np.ndarray) -> float:
    """Between the nearest lines to either side; NaN if there are none."""
    smooth = cv2.GaussianBlur(paint[None], (0, 0), 4)[0]
    lines = ASIDE[find_peaks(smooth, prominence=PAINTED_SHARE)[0]]
    width = lines[lines > MIN_ASIDE].min(initial=np.inf) - lines[lines < -MIN_ASIDE].max(initial=-np.inf)
    return width if WIDTH_RANGE[0] < width < WIDTH_RANGE[1] else np.nan


def lane_width(frames: Sequence[Frame], plane: RoadPlane) -> float | None:
    """From one camera's frames; None if they show no steady pair of lines."""
    drive = sorted(frames, key=lambda frame: frame.vehicle.travelled)
    travelled = np.array([frame.vehicle.travelled for frame in drive]) / plane.height
    widths = []
    for start in np.linspace(travelled[0], max(travelled[-1] - POOLED - AHEAD[-1], travelled[0]), MEASURES):
        chosen = np.searchsorted(travelled[:-1], start + np.linspace(0, POOLED, FRAMES_A_MEASURE))
        widths.append(_width(np.mean([_paint(drive[index], drive, plane) for index in chosen], axis=0)))
    agrees = np.abs(np.subtract.outer(np.log(widths), np.log(widths))) < AGREEMENT
    best = agrees[agrees.sum(1).argmax()]
    return float(np.median(np.array(widths)[best])) if best.mean() >= MIN_AGREEING else None
