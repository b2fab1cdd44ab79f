"""One turn of a lidar, and which turns may train."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.scene.frame import Frame, series_of

# In seconds: a sweep and a frame this close are of one instant. Lidars turn at least ten times a second.
SAME_INSTANT = 0.06
# In metres. Nearer returns are from the vehicle itself, and a far one is a fault.
MIN_RANGE, MAX_RANGE = 2.5, 300.0
MAX_POINTS = 5_000_000
REMEDY = "Download it again, delete it, or train with --pipeline.seed.lidar False."


class Returns(Protocol):
    """Where a sweep's points are stored."""

    @property
    def path(self) -> Path: ...

    def read(self) -> np.ndarray:
        """[N, 3] in metres, in the lidar's frame."""


class FloatRows(NamedTuple):
    """A file of float32 rows that start with x, y and z, as KITTI's and nuScenes' are."""

    path: Path
    columns: int

    def read(self) -> np.ndarray:
        points, left_over = divmod(self.path.stat().st_size, 4 * self.columns)
        if left_over or points > MAX_POINTS:
            raise ValueError(f"it is not whole rows of {self.columns} floats, at most {MAX_POINTS:,} of them")
        return np.fromfile(self.path, "<f4").reshape(points, self.columns)[:, :3]


@dataclass(frozen=True, eq=False)
class Sweep:
    returns: Returns
    pose: np.ndarray
    """[4, 4] lidar to world"""
    timestamp: float
    """On the frames' clock."""
    sensor: str = "lidar"
    units_per_metre: float = 1.0

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    def points(self) -> np.ndarray:
        """[N, 3] in the world, in float64."""
        with reading(self.returns.path, REMEDY):
            local = self.returns.read().astype(np.float64)
        ranges = np.linalg.norm(local, axis=1)
        local = local[(ranges > MIN_RANGE) & (ranges < MAX_RANGE)]
        return self.units_per_metre * local @ self.pose[:3, :3].T + self.position

    def transformed(self, change: Similarity) -> "Sweep":
        return replace(self, pose=change.pose(self.pose), units_per_metre=change.scale * self.units_per_metre)


def nearest_in_time(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each of `wanted`, the index of the nearest of `times`, which rise."""
    return np.searchsorted((times[1:] + times[:-1]) / 2, wanted)


def sweeps_taken_with(sweeps: Sequence[Sweep], chosen: Sequence[Frame], frames: Sequence[Frame]) -> list[Sweep]:
    """Those at whose instant some camera took one of the `chosen` among `frames`."""
    wanted, names = np.array([sweep.timestamp for sweep in sweeps]), {frame.name for frame in chosen}
    is_taken = np.zeros(len(sweeps), bool)
    for series in series_of(frames).values():
        times, is_chosen = np.array([f.timestamp for f in series]), np.array([f.name in names for f in series])
        nearest = nearest_in_time(times, wanted)
        is_taken |= is_chosen[nearest] & (np.abs(times[nearest] - wanted) <= SAME_INSTANT)
    return [sweep for sweep, taken in zip(sweeps, is_taken, strict=True) if taken]
