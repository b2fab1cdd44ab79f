"""The part of a scene's lidar that may train."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import SAME_INSTANT, Sweep, nearest_in_time
from hgs_nerfstudio.scene.tracklets import Tracklet, motion_facts, moving_boxes

# An object moves while the lidar turns, so its returns lie outside its box by up to this share of its height.
MARGIN_SHARE = 0.15


class Scan(NamedTuple):
    points: np.ndarray
    """[N, 3] in the world"""
    is_still: np.ndarray
    """[N] false in the box of a track that moves"""


@dataclass(frozen=True, eq=False)
class Lidar:
    sweeps: Sequence[Sweep]
    """In order of time."""
    tracks: Sequence[Tracklet]

    @staticmethod
    def of(scene: Scene) -> "Lidar | None":
        sweeps = scene.training_sweeps
        return Lidar(sweeps, scene.tracks) if sweeps else None

    @cached_property
    def series(self) -> list[list[Sweep]]:
        """The sweeps of each of its sensors."""
        by_sensor = defaultdict(list)
        for sweep in self.sweeps:
            by_sensor[sweep.sensor].append(sweep)
        return list(by_sensor.values())

    def scan(self, sweep: Sweep) -> Scan:
        points = sweep.points()
        is_still = np.ones(len(points), bool)
        for box in moving_boxes(self.tracks, sweep.timestamp):
            is_still &= ~box.with_margin(MARGIN_SHARE).contains(points)
        return Scan(points, is_still)

    def sweeps_at(self, time: float) -> list[Sweep]:
        """Of each sensor that has one at that instant."""
        nearest = (x[int(nearest_in_time(np.array([s.timestamp for s in x]), np.array(time)))] for x in self.series)
        return [sweep for sweep in nearest if abs(sweep.timestamp - time) <= SAME_INSTANT]

    def digest(self) -> str:
        """Changes with anything that seeding takes from it."""
        return storage.digest(
            storage.files_digest(dict.fromkeys(sweep.returns.path for sweep in self.sweeps)),
            [(sweep.sensor, sweep.timestamp, sweep.pose.tolist(), sweep.units_per_metre) for sweep in self.sweeps],
            motion_facts(self.tracks),
        )
