"""From the pixels that give motion away to whole vehicles. Hiding too much costs little, as other frames show it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import value_indices

from hgs_nerfstudio.masking.surroundings import Surroundings
from hgs_nerfstudio.scene.road_plane import Glance, slopes_of

# A patch has at least WEAK evidence, and MIN_PIXELS of STRONG. Gaps of so many rows and columns do not part it.
WEAK, STRONG, MIN_PIXELS, GAPS = 0.12, 0.3, 6, (7, 9)
# Sizes are in heights of the camera, at the distance of a patch's foot. It covers this area at least.
MIN_AREA = 0.03
# A plain car shows only at its edges. Patches are one body if their feet are this close, along and across.
JOINING = 0.25, 1.2
# Above the horizon, what keeps pace passes for the far distance. So a body is at least as tall as a car, and up to a
# LORRY as far as both of its sides go on upright from its WAIST, with this many levels a pixel.
LORRY, WAIST, SIDE_SLOPE = 3.2, 0.7, 3.0
# Its sides lie within this share of its width from its ends.
SIDE_SHARE = 0.3
# A foot lies at least this far below the horizon.
MIN_DESCENT = 0.012
MARGIN, MARGIN_PIXELS = 0.12, 2
# Outlines account for a rough body if they cover this share of it.
ACCOUNTED_FOR = 0.1


class Patch(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    foot: float
    """The road's nearness beneath it."""


def _patches(labels: np.ndarray, around: Surroundings) -> Iterator[Patch]:
    for rows, columns in value_indices(labels, ignore_value=0).values():
        yield Patch(rows, columns, float(around.road_nearness[rows, columns].max()))


def _joined(strength: np.ndarray, around: Surroundings, focal: float) -> Iterator[Patch]:
    count, labels = cv2.connectedComponents(cv2.morphologyEx(np.uint8(strength > WEAK), cv2.MORPH_CLOSE, np.ones(GAPS)))
    labels *= (np.bincount(labels[strength > STRONG], minlength=count) >= MIN_PIXELS)[labels]
    kept, links = np.zeros(labels.shape, np.uint8), np.zeros(labels.shape, np.uint8)
    for rows, columns, foot in _patches(labels, around):
        if foot > MIN_DESCENT and len(rows) > MIN_AREA * (foot * focal) ** 2:
            kept[rows, columns], (along, across) = 1, (round(reach * foot * focal / 2) for reach in JOINING)
            links[
                max(rows.max() - along, 0) : rows.max() + along + 1,
                max(columns.min() - across, 0) : columns.max() + across,
            ] = 1
    return _patches(cv2.connectedComponents(kept | links)[1] * kept, around)


def _top_row(body: Patch, glance: Glance, car_height: float) -> int:
    rows, columns, foot = body
    waist, car, lorry = (
        max(round(rows.max() - height * foot * glance.camera.fy), 0) for height in (WAIST, car_height, LORRY)
    )
    if lorry >= car:
        return car
    across, down = np.abs(slopes_of(glance.rgb[lorry:waist, columns.min() : columns.max() + 1])).max(-1)
    # For each column, how far up it has been mostly an upright edge.
    heights = np.where((across > SIDE_SLOPE) & (across > 2 * down), 1, -3)[::-1].cumsum(0).argmax(0)
    side = math.ceil(SIDE_SHARE * len(heights))
    return min(car, waist - int(min(heights[:side].max(), heights[-side:].max())))


def bodies(strength: np.ndarray, glance: Glance, around: Surroundings) -> np.ndarray:
    """[H, W] from the pooled evidence."""
    found, focal = np.zeros(strength.shape, np.uint8), glance.camera.fy
    for body in _joined(cv2.GaussianBlur(strength, (0, 0), 1), around, focal):
        top, columns = _top_row(body, glance, around.car_height), body.columns
        hull = cv2.convexHull(np.vstack([np.c_[columns, body.rows], [[columns.min(), top], [columns.max(), top]]]))
        cv2.fillConvexPoly(found, hull, 1)
        cv2.polylines(found, [hull], True, 1, 2 * round(MARGIN * body.foot * focal + MARGIN_PIXELS) + 1)
    return found > 0


def refined(rough: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Better outlines, and those rough bodies that they do not account for."""
    count, labels = cv2.connectedComponents(np.uint8(rough))
    areas, outlined = (np.bincount(labels[where], minlength=count) for where in (rough, rough & outlines))
    return outlines | (outlined < ACCOUNTED_FOR * areas)[labels]
