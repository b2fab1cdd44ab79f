"""Giving back the still street that a body's rough hull takes in: what plainly does not go along with the body."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from hgs_nerfstudio.masking.bodies import STRONG, WEAK
from hgs_nerfstudio.masking.evidence import NOISE, WORSE, Comparison

# A hull may hold this many things that each move in their own way, to within FIT pixels, on at least MIN_PIXELS.
MOTIONS, FIT, MIN_PIXELS = 3, 1.5, 12
# Given back are patches at least this many pixels wide, less a margin of this width in all.
PATCH, MARGIN = np.ones((7, 7)), np.ones((5, 5))


def _motions(flow: np.ndarray, is_moving: np.ndarray) -> Iterator[np.ndarray]:
    """[2, H, W] flows that each carry a part of the moving pixels as one thing, which grows and shifts."""
    places = np.indices(is_moving.shape, np.float32)[::-1]
    starts, ends = places[:, is_moving].T.copy(), flow[:, is_moving].T.copy()
    for _ in range(MOTIONS):
        if len(starts) < MIN_PIXELS:
            return
        motion, fits = cv2.estimateAffinePartial2D(starts, ends, ransacReprojThreshold=FIT, maxIters=200)
        if motion is None:
            return
        yield (np.tensordot(motion[:, :2], places, 1) + motion[:, 2, None, None]).astype(np.float32)
        starts, ends = starts[fits[:, 0] == 0], ends[fits[:, 0] == 0]


def _stays_behind(comparison: Comparison, flow: np.ndarray, is_moving: np.ndarray) -> np.ndarray:
    costs = [comparison.cost(motion) for motion in _motions(flow, is_moving & (flow >= 0).all(0))]
    return np.min(costs, axis=0) > WORSE * (comparison.cost(flow) + NOISE) if costs else np.zeros_like(is_moving)


def without_backdrop(
    hulls: np.ndarray, strength: np.ndarray, neighbours: Sequence[tuple[Comparison, np.ndarray]]
) -> np.ndarray:
    """[H, W] from the pooled evidence, and the comparison with each neighbouring frame beside the flow to it."""
    count, labels = cv2.connectedComponents(np.uint8(hulls))
    is_street = ~hulls
    for body in (labels == label for label in range(1, count)):
        votes = [_stays_behind(comparison, flow, body & (strength > STRONG)) for comparison, flow in neighbours]
        # The body covers or bares some of the street in each neighbour, so one of them is enough.
        is_street |= body & np.any(votes, axis=0) & (strength < WEAK)
    patches = cv2.morphologyEx(np.uint8(is_street), cv2.MORPH_OPEN, PATCH)
    labels = cv2.connectedComponents(patches)[1]
    # What shows through a window, or in a reflection, is not joined to the street around.
    is_joined = np.isin(labels, labels[~hulls & (labels > 0)])
    return hulls & (cv2.erode(np.uint8(is_joined), MARGIN) == 0)
