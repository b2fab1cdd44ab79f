"""Masks with no model to download: whatever disagrees with a still street, from one frame of a camera to the next."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.masking.backdrop import without_backdrop
from hgs_nerfstudio.masking.bodies import bodies
from hgs_nerfstudio.masking.evidence import Comparison, evidence
from hgs_nerfstudio.masking.fixtures import fixtures
from hgs_nerfstudio.masking.flow import MIN_SIDE, flow_to, looked_up
from hgs_nerfstudio.masking.surroundings import Surroundings, surroundings
from hgs_nerfstudio.runtime.decoding import DecodedAhead
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.road_plane import Glance, RoadPlane, moving_pairs

# Frames are compared at about this many pixels, and at least this many seconds apart.
PIXELS, MIN_INTERVAL = 130_000, 0.06
FIXTURE_FRAMES = 40
# Evidence is pooled along the flow with the frames to either side, this many times over.
POOLINGS = 2
# What only one of a frame's two neighbours says counts for this much.
ALONE = 0.4
# Far traffic shows only over this many times as long. It lies within these tangents of the road's far end, up
# or down and aside.
LONG_STRIDE, FAR_BAND, FAR_ASIDE = 4, 0.07, 0.3
LOOK_AHEAD = 3


class Analysis(NamedTuple):
    glance: Glance
    around: Surroundings
    flows: dict[int, np.ndarray]
    """By the index of the other frame."""
    strength: np.ndarray


class MotionFinder:
    """For the frames of one camera, in their order, which are best asked for in that order."""

    def __init__(self, series: Sequence[Frame], plane: RoadPlane | None, metres_per_unit: float | None) -> None:
        self._series, self._plane, self._metres_per_unit = series, plane, metres_per_unit
        self._path = np.stack([frame.vehicle.position for frame in series])
        width, height = series[0].camera.size
        self.size = series[0].camera.shrunk(max(1, np.sqrt(width * height / PIXELS))).size
        interval = np.median(np.diff([frame.timestamp for frame in series])) if len(series) > 1 else MIN_INTERVAL
        self._stride = int(np.clip(np.ceil(MIN_INTERVAL / max(interval, 1e-6)), 1, max(1, len(series) // 3)))
        self.fixed = self._find_fixtures()
        window = 2 * (POOLINGS + LONG_STRIDE) * self._stride + 2 * LOOK_AHEAD
        self._glance, self._analysis = DecodedAhead(self._unobstructed, window), DecodedAhead(self._analyse, window)
        self._pooled = lru_cache(POOLINGS * window)(self._pool)

    def _look(self, frame: Frame) -> Glance:
        return Glance.of(frame.seen_by(frame.camera.resized(*self.size)), max(self.size))

    def _find_fixtures(self) -> np.ndarray:
        frames = [later for _, later in moving_pairs(self._series)] or self._series[:1]
        vehicle = frames[0].vehicle
        glances = list(map(self._look, frames[:: len(frames) // FIXTURE_FRAMES + 1]))
        return fixtures(glances, vehicle.heading, (self._plane or RoadPlane(1)).down(vehicle.pose[:3, :3]))

    def _unobstructed(self, index: int) -> Glance:
        glance = self._look(self._series[index])
        return glance._replace(keep=glance.keep & ~self.fixed)

    def _compare(self, index: int, stride: int, around: Surroundings) -> Analysis:
        glance = self._glance(index)
        others = [other for other in (index - stride, index + stride) if 0 <= other < len(self._series)]
        flows = {other: flow_to(glance, self._glance(other), around.rays) for other in others}
        strengths = np.stack([evidence(glance, self._glance(other), flow, around) for other, flow in flows.items()])
        agreed = strengths.min(0) if len(strengths) > 1 else 0
        return Analysis(glance, around, flows, ALONE * strengths.max(0) + (1 - ALONE) * agreed)

    def _analyse(self, index: int) -> Analysis:
        around = surroundings(self._glance(index), self._plane, self._path, self._metres_per_unit)
        near = self._compare(index, self._stride, around)
        if len(self._series) < 2 * LONG_STRIDE * self._stride:
            return near
        far = self._compare(index, LONG_STRIDE * self._stride, around).strength
        aside, _, along = np.moveaxis(np.abs(around.rays @ self._series[index].vehicle.pose[:3, :3]), 2, 0)
        is_far = (np.abs(around.road_nearness) < FAR_BAND) & (aside < FAR_ASIDE * along)
        return near._replace(strength=np.maximum(near.strength, far * is_far))

    def _pool(self, index: int, times: int) -> np.ndarray:
        if not times:
            return self._analysis(index).strength
        carried = [
            looked_up(self._pooled(other, times - 1), flow) for other, flow in self._analysis(index).flows.items()
        ]
        return np.mean([self._pooled(index, times - 1), *carried], axis=0)

    def moving(self, index: int) -> np.ndarray:
        """[h, w] true on what moves, besides what is `fixed` to the camera, in a small copy of the frame's pinhole."""
        if len(self._series) < 2 or min(self.size) < MIN_SIDE:
            return np.zeros_like(self.fixed)
        for later in range(index, min(index + POOLINGS * self._stride + LOOK_AHEAD, len(self._series))):
            self._analysis.expect(later)
        (glance, around, flows, _), strength = self._analysis(index), self._pooled(index, POOLINGS)
        neighbours = [(Comparison.of(glance, self._glance(other)), flow) for other, flow in flows.items()]
        return without_backdrop(bodies(strength, glance, around), strength, neighbours)
