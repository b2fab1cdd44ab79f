"""Following corners from each picture to the next."""

from typing import NamedTuple

import cv2
import numpy as np

from hgs_nerfstudio.importing.patches import RADIUS, align, cut_patches

# Corners are sought in this many cells of the picture, so many in each, so that one tree cannot have them all.
CELLS, CORNERS_A_CELL = (12, 8), 14
MIN_GAP_SHARE = 1 / 120
# The least eigenvalue of a corner's gradients, as OpenCV scales it: about that of a spot 8 levels bright.
MIN_CORNERNESS = 1.5e-4
WINDOW, PYRAMID_LEVELS = (15, 15), 4
# A track ends where its patch correlates less than this, is this many pixels from where it was followed to, or has
# been stretched by this much.
MIN_LIKENESS, MAX_DISAGREEMENT, MAX_STRETCH = 0.75, 1.5, 2.0
BORDER, BLUR = RADIUS + 2, 0.7


class Corners(NamedTuple):
    """The tracks that are alive in one picture."""

    numbers: np.ndarray
    """[N] rising"""
    pixels: np.ndarray
    """[N, 2] with pixel centres at half integers"""

    def shared_with(self, other: "Corners") -> tuple[np.ndarray, np.ndarray]:
        """The pixels, here and there, of the tracks in both."""
        _, here, there = np.intersect1d(self.numbers, other.numbers, assume_unique=True, return_indices=True)
        return self.pixels[here], other.pixels[there]

    def pixels_of(self, numbers: np.ndarray) -> np.ndarray:
        return self.pixels[np.searchsorted(self.numbers, numbers)]

    def joined(self, other: "Corners") -> "Corners":
        """With the other's tracks that these lack."""
        numbers, rows = np.unique(np.concatenate([self.numbers, other.numbers]), return_index=True)
        return Corners(numbers, np.vstack([self.pixels, other.pixels])[rows])


class _Alive(NamedTuple):
    numbers: np.ndarray
    warps: np.ndarray
    speeds: np.ndarray
    templates: np.ndarray
    solvers: np.ndarray


def _rank_in_cell(cells: np.ndarray) -> np.ndarray:
    """How many earlier entries are in the same cell."""
    order, ranks = np.argsort(cells, kind="stable"), np.empty(len(cells), int)
    ranks[order] = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return ranks


def _fresh_corners(grey: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """[N, 2] the strongest corners, in the cells that have room beside those `taken`."""
    gap, size = max(4, round(MIN_GAP_SHARE * max(grey.shape))), np.array(grey.shape[::-1])
    strength, window = cv2.cornerMinEigenVal(grey, 5), np.ones((2 * gap - 1,) * 2, np.uint8)
    occupied = np.zeros_like(grey)
    occupied[tuple(taken.round().astype(int).T[::-1])] = 1
    is_peak = (
        (strength == cv2.dilate(strength, window)) & (strength > MIN_CORNERNESS) & (cv2.dilate(occupied, window) == 0)
    )
    found = np.argwhere(is_peak[BORDER:-BORDER, BORDER:-BORDER])[:, ::-1] + BORDER
    found = found[np.argsort(-strength[found[:, 1], found[:, 0]], kind="stable")]
    cells = np.ravel_multi_index((np.vstack([taken, found]) / size * CELLS).astype(int).T, CELLS)
    return found[_rank_in_cell(cells)[len(taken) :] < CORNERS_A_CELL]


class Tracker:
    def __init__(self, grey: np.ndarray) -> None:
        self._show(grey)
        self._started = 0
        self._alive = self._born(np.zeros((0, 2)))
        self.replenish()

    def _show(self, grey: np.ndarray) -> None:
        self._grey, self._smooth = grey, cv2.GaussianBlur(grey.astype(np.float32), (0, 0), BLUR)

    def _born(self, corners: np.ndarray) -> _Alive:
        warps = np.tile(np.eye(2, 3, dtype=np.float32), (len(corners), 1, 1))
        warps[:, :, 2] = corners
        numbers, self._started = self._started + np.arange(len(corners)), self._started + len(corners)
        return _Alive(numbers, warps, np.zeros((len(corners), 2), np.float32), *cut_patches(self._smooth, corners))

    @property
    def corners(self) -> Corners:
        return Corners(self._alive.numbers, self._alive.warps[:, :, 2] + 0.5)

    def replenish(self) -> None:
        """Start tracks in the present picture, where it has few."""
        born = self._born(_fresh_corners(self._grey, self._alive.warps[:, :, 2]))
        self._alive = _Alive(*map(np.concatenate, zip(self._alive, born, strict=True)))

    def follow(self, grey: np.ndarray) -> None:
        alive, earlier = self._alive, self._grey
        self._show(grey)
        if not len(alive.numbers):
            return
        before = alive.warps[:, :, 2].copy()
        followed = cv2.calcOpticalFlowPyrLK(
            earlier,
            grey,
            before,
            before + alive.speeds,
            None,
            None,
            WINDOW,
            PYRAMID_LEVELS,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )[0]
        alive.warps[:, :, 2] = np.nan_to_num(followed, nan=-1)
        likeness = align(self._smooth, alive.templates, alive.solvers, alive.warps)
        places, stretches = alive.warps[:, :, 2], np.linalg.svd(np.nan_to_num(alive.warps[:, :, :2]), compute_uv=False)
        is_kept = (likeness > MIN_LIKENESS) & (np.linalg.norm(places - followed, axis=1) < MAX_DISAGREEMENT)
        is_kept &= (stretches[:, 0] < MAX_STRETCH) & (stretches[:, 1] > 1 / MAX_STRETCH)
        self._alive = _Alive(*(column[is_kept] for column in alive._replace(speeds=places - before)))
