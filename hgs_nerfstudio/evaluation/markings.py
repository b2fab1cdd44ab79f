"""Whether a render has the road's paint and kerbs where its photograph does. A filter finds them, with no network."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from hgs_nerfstudio.imaging import images

# Pictures are compared at this width, below this share of their height. The other sizes are in pixels there.
WIDTH, HORIZON = 480, 0.45
TOLERANCE, WIDEST_LINE, SURROUNDINGS = 3, 21, (15, 15)
# In 8-bit levels: a marking is this much brighter than its surroundings, which are at least this bright.
MIN_CONTRAST, MIN_BRIGHTNESS = 35, 70
# It is grey, as is this share of its surroundings: red and blue are this close, and green is this close to their mean.
GREY_SHARE, MAX_WARMTH, MAX_GREENNESS = 0.8, 55, 15


class Tally(NamedTuple):
    """Pixels of markings in a render and in its photograph, and how many of each have the other's nearby."""

    drawn: int
    drawn_rightly: int
    real: int
    real_found: int

    @staticmethod
    def total(tallies: Iterable[Iterable[int]]) -> "Tally":
        return Tally(*map(sum, zip(*tallies, strict=True)))

    @property
    def f1(self) -> float:
        """1 where neither has any."""
        precision, recall = self.drawn_rightly / max(self.drawn, 1), self.real_found / max(self.real, 1)
        return 2 * precision * recall / max(precision + recall, 1e-9) if self.drawn or self.real else 1.0


def _round(diameter: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter, diameter))


def _widened(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _round(2 * TOLERANCE + 1)).view(bool)


def _markings(rgb: np.ndarray) -> np.ndarray:
    # Dusty and yellowed paint is brightest in red.
    red = np.ascontiguousarray(rgb[..., 0])
    is_grey = (np.abs(rgb @ np.array([[1, 0, -1], [-0.5, 1, -0.5]]).T) < (MAX_WARMTH, MAX_GREENNESS)).all(-1)
    is_paved = (cv2.blur(np.float32(is_grey), SURROUNDINGS) > GREY_SHARE) & (
        cv2.medianBlur(red, WIDEST_LINE) > MIN_BRIGHTNESS
    )
    stands_out = red - cv2.morphologyEx(red, cv2.MORPH_OPEN, _round(WIDEST_LINE)) > MIN_CONTRAST
    return stands_out & is_grey & is_paved & (np.arange(len(rgb)) >= int(HORIZON * len(rgb)))[:, None]


def tally_markings(render: np.ndarray, photograph: np.ndarray, keep: np.ndarray | None) -> Tally:
    """For 8-bit pictures from a camera that looks along the road."""
    size = WIDTH, max(1, round(WIDTH * render.shape[0] / render.shape[1]))
    is_clear = True if keep is None else ~_widened(~images.resize_mask(keep, size))
    drawn, real = (_markings(images.resize(rgb, size)) & is_clear for rgb in (render, photograph))
    return Tally(*(int(mask.sum()) for mask in (drawn, drawn & _widened(real), real, real & _widened(drawn))))
