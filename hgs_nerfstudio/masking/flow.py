"""Optical flow between two posed pictures."""

import cv2
import numpy as np

from hgs_nerfstudio.scene.road_plane import Glance, pixels_of

OUTSIDE = -9.0
REFINEMENTS = 2
# OpenCV's matcher needs a picture of at least this many pixels a side.
MIN_SIDE = 32


def looked_up(picture: np.ndarray, places: np.ndarray, outside: float = 0) -> np.ndarray:
    """At [2, H, W] columns and rows."""
    return cv2.remap(picture, *places, cv2.INTER_LINEAR, borderValue=outside)


def places_of(glance: Glance, directions: np.ndarray) -> np.ndarray:
    return np.moveaxis(pixels_of(glance.camera, directions), -1, 0).copy()


def flow_to(glance: Glance, other: Glance, rays: np.ndarray) -> np.ndarray:
    """[2, H, W] where each pixel is in the other picture. Undoing the turn first leaves less to be found."""
    far = places_of(other, rays)
    turned = cv2.remap(other.grey, *far, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    finder = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    finder.setVariationalRefinementIterations(REFINEMENTS)
    rest = finder.calc(np.uint8(glance.grey), np.uint8(turned), None)
    moved = np.indices(rest.shape[:2], np.float32)[::-1] + np.moveaxis(rest, 2, 0)
    return np.stack([looked_up(plane, moved, OUTSIDE) for plane in far])
