"""How high a vehicle's cameras ride, from the way that the road slides between its pictures. It needs no points."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.track import Track
from hgs_nerfstudio.scene.frame import Frame, cameras_of

SIDE = 640
# The road is sought where rays fall by at least this much, to at most MAX_ASIDE heights aside. Beyond SURELY_ROAD
# may lie a kerb or a hedge, so edges there count less and less.
MIN_DESCENT, SURELY_ROAD, MAX_ASIDE = 0.05, 1.3, 2.3
# So many of the strongest edges of each picture are followed. An edge counts fully at this many levels a pixel.
EDGES, FULL_EDGE = 1200, 3.0
# A picture with fewer than this has little say.
FEW_EDGES = 50
# Heights are tried in this range of typical steps, this share apart.
MIN_HEIGHT, MAX_HEIGHT, HEIGHT_STEP = 0.3, 25.0, 0.015
# In radians: the rolls that are tried, and the share of its merit that a roll of 1 would lose.
ROLLS, ROLL_COST = np.radians(np.arange(-8, 8.1, 1)), 10.0
ROUGH_ROLLS = np.radians([-4, 0, 4])
# There is a road if its edges correlate by this much more at one height than at those PEAK_WIDTH away.
MIN_PEAK, PEAK_WIDTH = 0.05, 0.3
# Edges have not moved if, over this window, they differ from the other picture's by less than this share of themselves.
STILL_WINDOW, STILL_SHARE = (15, 15), 0.5
# Frames are paired this far apart, since a slow car needs the longer steps.
GAPS, PAIRS_A_GAP = (1, 3), 20
# The sine of the least angle between an edge and the way that it flows.
MIN_CROSSING = 0.35


class RoadPlane(NamedTuple):
    """Under the vehicle, in the units of its poses."""

    height: float
    roll: float = 0.0

    def down(self, vehicle_axes: np.ndarray) -> np.ndarray:
        return vehicle_axes @ [np.sin(self.roll), np.cos(self.roll), 0]


class Glance(NamedTuple):
    """A frame at a small size."""

    frame: Frame
    rgb: np.ndarray
    grey: np.ndarray
    """[H, W] float32 levels"""
    keep: np.ndarray

    @staticmethod
    def of(frame: Frame, side: int = SIDE) -> "Glance":
        small = frame.seen_by(frame.camera.within(side))
        rgb, keep = small.load()
        grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
        return Glance(small, rgb, grey, np.ones(grey.shape, bool) if keep is None else keep)

    @property
    def camera(self) -> Camera:
        return self.frame.camera


def pixels_of(camera: Camera, directions: np.ndarray) -> np.ndarray:
    """[..., 2] float32 as OpenCV counts them, for [..., 3] world directions. Those behind land far outside."""
    scaled = directions @ (camera.matrix @ camera.rotation.T).T.astype(np.float32)
    return (scaled[..., :2] / np.maximum(scaled[..., 2:], 1e-6) - 0.5).clip(-1e4, 1e4).astype(np.float32)


def slopes_of(picture: np.ndarray, blur: float = 1) -> np.ndarray:
    """[2, H, W] or [2, H, W, C] in levels a pixel, across and down."""
    smooth = cv2.GaussianBlur(picture.astype(np.float32), (0, 0), blur)
    return np.stack([cv2.Sobel(smooth, -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))])


def edges_across_motion(slopes: np.ndarray, camera: Camera, motion: np.ndarray) -> np.ndarray:
    """[H, W] the slope along the way that things flow. Lines that run along the drive have none."""
    rays, (x, y, z) = camera.at(np.eye(4)).rays().numpy(), (motion @ camera.rotation).tolist()
    across, down = z * rays[..., 0] - x, z * rays[..., 1] - y
    along = (slopes[0] * across + slopes[1] * down) / (np.hypot(across, down) + 1e-12)
    return along * (np.abs(along) > MIN_CROSSING * np.hypot(*slopes))


class RoadPair:
    """The road's edges in one picture, ready to be sought in another."""

    def __init__(self, first: Glance, second: Glance) -> None:
        motion = second.camera.position - first.camera.position
        # The one that is further along the view sees nothing that the other does not.
        self._near, self._far = near, far = (
            (second, first) if motion @ first.camera.rotation[:, 2] > 0 else (first, second)
        )
        edges, self._far_edges = (
            np.tanh(edges_across_motion(slopes_of(glance.grey), glance.camera, motion) / FULL_EDGE)
            * cv2.erode(np.uint8(glance.keep), np.ones((7, 7)))
            for glance in (near, far)
        )
        # The step itself runs level with the road, however the body pitches.
        right, ahead = near.frame.vehicle.pose[:3, 0], unit(motion) * np.sign(motion @ near.frame.vehicle.heading)
        self._axes = np.stack([right, unit(np.cross(ahead, right)), ahead], axis=1)
        rays = near.camera.rays().numpy()
        aside, descent = (rays @ self._axes[:, axis] for axis in (0, 1))
        is_road = (descent > MIN_DESCENT) & (np.abs(aside) < MAX_ASIDE * descent)
        # What has not moved at all is a bonnet, or keeps pace.
        unmoved = cv2.remap(self._far_edges, pixels_of(far.camera, rays), None, cv2.INTER_LINEAR)
        is_road &= cv2.blur((edges - unmoved) ** 2 - STILL_SHARE * edges**2, STILL_WINDOW) > 0
        edges = edges[is_road]
        weighted = edges / (1 + (aside[is_road] / descent[is_road] / SURELY_ROAD) ** 6)
        strongest = np.argsort(-np.abs(weighted), kind="stable")[:EDGES]
        self._rays, self._edges = rays[is_road][strongest], weighted[strongest]
        self._perfect = self._edges @ edges[strongest] + FEW_EDGES

    def correlations(self, heights: np.ndarray, roll: float) -> np.ndarray:
        """For each height; 0 if the picture shows no road."""
        if not len(self._edges):
            return np.zeros(len(heights))
        baseline = (self._near.camera.position - self._far.camera.position).astype(np.float32)
        nearness = (self._rays @ RoadPlane(1, roll).down(self._axes) / heights[:, None]).astype(np.float32)
        places = pixels_of(self._far.camera, self._rays + nearness[..., None] * baseline)
        found = cv2.remap(self._far_edges, places, None, cv2.INTER_LINEAR)
        return (found - found.mean(1, keepdims=True)) @ self._edges / self._perfect


def heights_around(height: float, share: float) -> np.ndarray:
    return height * np.exp(np.arange(-share, share + HEIGHT_STEP / 2, HEIGHT_STEP))


def peakedness(correlations: np.ndarray) -> np.ndarray:
    """How far each height's correlation stands above those of the heights around it. What keeps pace has no peak."""
    reach = round(PEAK_WIDTH / HEIGHT_STEP)
    smooth = gaussian_filter1d(correlations, 1)
    padded = np.pad(smooth, [(0, 0)] * (smooth.ndim - 1) + [(reach, reach)], mode="edge")
    return smooth - np.maximum(padded[..., : -2 * reach], padded[..., 2 * reach :])


def moving_pairs(series: Sequence[Frame], gap: int = 1) -> list[tuple[Frame, Frame]]:
    """Each of one camera's frames with a later one, where the vehicle neither stands nor jumps."""
    track = Track(cameras_of(series))
    is_step = track.is_moving & ~track.is_jump
    return [(series[i], series[i + gap]) for i in range(len(series) - gap) if is_step[i : i + gap].all()]


def find_road_plane(cameras: Sequence[Sequence[Frame]]) -> RoadPlane | None:
    """From the frames of each camera of one vehicle. None if nothing on the road can be followed."""
    by_gap = [[pair for series in cameras for pair in moving_pairs(series, gap)] for gap in GAPS]
    if not by_gap[0]:
        return None
    step = np.median([np.linalg.norm(first.camera.position - second.camera.position) for first, second in by_gap[0]])
    pairs = [pair for found in by_gap for pair in found[:: len(found) // PAIRS_A_GAP + 1]]
    roads = [RoadPair(Glance.of(first), Glance.of(second)) for first, second in pairs]

    def correlations(heights: np.ndarray, roll: float) -> np.ndarray:
        return np.mean([road.correlations(heights, roll) for road in roads], axis=0)

    heights = step * np.exp(np.arange(np.log(MIN_HEIGHT), np.log(MAX_HEIGHT), HEIGHT_STEP))
    peaks = peakedness(np.stack([correlations(heights, roll) for roll in ROUGH_ROLLS])).max(0)
    if peaks.max() < MIN_PEAK:
        return None
    heights = heights_around(heights[peaks.argmax()], PEAK_WIDTH)
    merits = np.stack([gaussian_filter1d(correlations(heights, roll), 1) * (1 - ROLL_COST * roll**2) for roll in ROLLS])
    roll, height = np.unravel_index(merits.argmax(), merits.shape)
    return RoadPlane(float(heights[height]), float(ROLLS[roll]))
