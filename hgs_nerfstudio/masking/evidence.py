"""How strongly each pixel says that it moves: its optical flow explains it, and no place on a still street does."""

from typing import NamedTuple

import cv2
import numpy as np

from hgs_nerfstudio.masking.epipolar import EpipolarLines
from hgs_nerfstudio.masking.flow import looked_up, places_of
from hgs_nerfstudio.masking.surroundings import Surroundings
from hgs_nerfstudio.scene.road_plane import Glance, slopes_of

# Pictures are compared in these windows, less their mean over a wide one, so that exposure may change.
WINDOW, EDGE_WINDOW, EXPOSURE_WINDOW = (5, 5), (7, 7), (49, 49)
# In levels: what noise and compression alone change. A still place must miss by WORSE times as much as the flow does.
NOISE, WORSE = 1.5, 1.6
# Oncoming traffic is so fast that its flow fits only loosely.
WORSE_THAN_HOVERING = 1.15
# In pixels, and as a share of the flow: how far it may be from a still place's and count as that.
FLOW_LEEWAY, FLOW_LEEWAY_SHARE = 0.8, 0.08
# A shift shows if this share of a window's edges cross it, with at least this many levels a pixel.
MIN_CROSSING, MIN_SLOPE = 0.08, 1.0
# Still places are tried this many pixels along the epipolar line from the flow's, and on the road at these nearnesses.
SLIDES, ROAD_FACTORS = (0, -1, 1, -2.5, 2.5, -5, 5), (0.85, 0.93, 1, 1.08, 1.17)
# Something hovers if it is between these shares of the camera's height, and if at these shares beneath it the view
# goes on past it, to things that have at most this share of its nearness.
HOVERING, BENEATH, PAST = (0.42, 0.8), (0.08, 0.18, 0.28), 0.9
# So it must at this height above, or it is a trunk or a post.
OVERHEAD = 1.8


def _detail(glance: Glance) -> np.ndarray:
    grey = cv2.GaussianBlur(glance.grey, (3, 3), 0)
    return grey - cv2.blur(grey, EXPOSURE_WINDOW)


class Comparison(NamedTuple):
    """The details of two pictures."""

    own: np.ndarray
    theirs: np.ndarray

    @staticmethod
    def of(glance: Glance, other: Glance) -> "Comparison":
        return Comparison(_detail(glance), _detail(other))

    def cost(self, places: np.ndarray) -> np.ndarray:
        """[H, W] how much each window differs from the other picture's at these [2, H, W] places."""
        found = cv2.remap(self.theirs, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.blur(cv2.absdiff(found, self.own), WINDOW)


def _hovers(glance: Glance, around: Surroundings, nearness: np.ndarray) -> np.ndarray:
    """Oncoming traffic passes for something smaller and nearer that stands still in the air."""
    height = 1 - around.road_nearness / np.maximum(nearness, 1e-6)
    hovers = (height > HOVERING[0]) & (height < HOVERING[1]) & around.has_road
    for level in (*BENEATH, OVERHEAD):
        probe = around.rays + ((1 - level) * nearness - around.road_nearness)[..., None] * around.down
        hovers &= looked_up(nearness, places_of(glance, probe), np.inf) < PAST * nearness
    return hovers


def _shows(shift: np.ndarray, glance: Glance) -> np.ndarray:
    """Whether a window has edges across a [2, H, W] shift. Along a line, any flow fits."""
    (across, down), (x, y) = slopes_of(glance.grey), shift
    xx, xy, yy = (cv2.blur(product, EDGE_WINDOW) for product in (across * across, across * down, down * down))
    return (xx * x * x + 2 * xy * x * y + yy * y * y) / (x * x + y * y + 1e-6) > MIN_CROSSING * (xx + yy) + MIN_SLOPE**2


def evidence(glance: Glance, other: Glance, flow: np.ndarray, around: Surroundings) -> np.ndarray:
    """[H, W] from 0 to 1; 0 also where the other picture cannot tell."""
    lines = EpipolarLines.between(glance, other, around).fitted_to(flow, glance)
    cost = Comparison.of(glance, other).cost
    seeming, a_pixel = lines.nearest_to(flow)
    hovers, least = _hovers(glance, around, seeming), around.least_nearness
    most = np.where(hovers, np.maximum(max(ROAD_FACTORS) * around.road_nearness, least), np.inf)
    still = seeming.clip(least, most)
    gap, road = flow - lines.landing(still), around.road_nearness.clip(0)
    leeway = FLOW_LEEWAY + FLOW_LEEWAY_SHARE * cv2.magnitude(*(flow - lines.landing(np.zeros_like(still))))
    strays = (cv2.magnitude(*gap) > leeway) & _shows(gap, glance)
    tries = [(still + slide * a_pixel).clip(least, most) for slide in SLIDES]
    best_still = np.min(
        [cost(lines.landing(nearness)) for nearness in tries + [k * road for k in ROAD_FACTORS]], axis=0
    )
    in_view = cv2.erode(np.float32(other.keep), np.ones(WINDOW), borderValue=0)
    can_tell = glance.keep & np.all(
        [looked_up(in_view, at) > 0.5 for at in (flow, flow - gap, lines.landing(road))], axis=0
    )
    needed = np.where(hovers, WORSE_THAN_HOVERING, WORSE).astype(np.float32)
    return (best_still / (cost(flow) + NOISE) - needed).clip(0, 1) * (strays & can_tell)
