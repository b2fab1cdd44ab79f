"""From the pixels that give motion away to whole vehicles. Hiding too much costs little, as other frames show it."""

import cv2
import numpy as np

from hgs_nerfstudio.masking.surroundings import Surroundings
from hgs_nerfstudio.scene.road_plane import Glance, slopes_of

# A body is a patch of at least WEAK evidence that holds MIN_PIXELS of STRONG. Patches this close are one.
WEAK, STRONG, MIN_PIXELS, JOINING = 0.12, 0.3, 6, (7, 9)
# Sizes are in heights of the camera, at the distance of a body's foot. Its evidence covers this area at least.
MIN_AREA = 0.03
# Above the horizon, what keeps pace passes for the far distance. So a body is taken to be at least as tall as a car,
# and up to a lorry's height where the rows above flow as it does.
CAR, LORRY = 1.45, 3.2
SAME_NEARNESS, MIN_SLOPE, MIN_SHARE_OF_ROW = 0.03, 2.0, 0.4
# A foot lies at least this far below the horizon.
MIN_DESCENT = 0.012
MARGIN, MARGIN_PIXELS = 0.15, 2
# Outlines account for a rough body if they cover this share of it.
ACCOUNTED_FOR = 0.1


def _top_row(rows: np.ndarray, columns: np.ndarray, foot: float, glance: Glance, nearness: np.ndarray) -> int:
    """`foot` is the road's nearness beneath the body."""
    car, lorry = (max(round(rows.max() - height * foot * glance.camera.fy), 0) for height in (CAR, LORRY))
    if lorry == car:
        return car
    above = np.s_[lorry:car, columns.min() : columns.max() + 1]
    flows_alike = np.abs(nearness[above] - np.median(nearness[rows, columns])) < SAME_NEARNESS * foot
    shares = (flows_alike & (np.hypot(*slopes_of(glance.grey[above])) > MIN_SLOPE)).mean(1)
    return car - int(np.r_[0, (shares[::-1] - MIN_SHARE_OF_ROW).cumsum()].argmax())


def bodies(strength: np.ndarray, nearness: np.ndarray, glance: Glance, around: Surroundings) -> np.ndarray:
    """[H, W] from the pooled evidence, and the nearness that each pixel seems to have."""
    strength, found = cv2.GaussianBlur(strength, (0, 0), 1), np.zeros(strength.shape, np.uint8)
    count, labels = cv2.connectedComponents(
        cv2.morphologyEx(np.uint8(strength > WEAK), cv2.MORPH_CLOSE, np.ones(JOINING))
    )
    for label in np.flatnonzero(np.bincount(labels[strength > STRONG], minlength=count) >= MIN_PIXELS):
        rows, columns = np.nonzero(labels == label)
        foot = float(around.road_nearness[rows, columns].max())
        pixels_a_height = foot * glance.camera.fy
        if foot < MIN_DESCENT or len(rows) < MIN_AREA * pixels_a_height**2:
            continue
        top = _top_row(rows, columns, foot, glance, nearness)
        hull = cv2.convexHull(np.vstack([np.c_[columns, rows], [[columns.min(), top], [columns.max(), top]]]))
        cv2.fillConvexPoly(found, hull, 1)
        cv2.polylines(found, [hull], True, 1, 2 * round(MARGIN * pixels_a_height + MARGIN_PIXELS) + 1)
    return found > 0


def refined(rough: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Better outlines, and those rough bodies that they do not account for."""
    count, labels = cv2.connectedComponents(np.uint8(rough))
    areas, outlined = (np.bincount(labels[where], minlength=count) for where in (rough, rough & outlines))
    return outlines | (outlined < ACCOUNTED_FOR * areas)[labels]
