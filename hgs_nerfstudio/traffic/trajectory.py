"""Where an actor is at each time, and how it stands on the ground."""

from typing import NamedTuple

import numpy as np
from scipy.signal import savgol_filter

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import pose_at, unit
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.scene.tracklets import LEEWAY

# In seconds: between the poses of a trajectory, and the stretch that smoothing takes for one parabola.
INTERVAL, SMOOTHED_OVER = 0.1, 0.7
# In seconds: later than any drive ends.
FOREVER = 1e6
UP = np.array([0.0, 0.0, 1.0])


class Trajectory(NamedTuple):
    times: np.ndarray
    """[K] rising"""
    poses: np.ndarray
    """[K, 4, 4] as a Box has them"""

    @property
    def positions(self) -> np.ndarray:
        return self.poses[:, :3, 3]

    def covers(self, time: float) -> bool:
        return bool(self.times[0] - LEEWAY <= time <= self.times[-1] + LEEWAY)

    def pose_at(self, time: float) -> np.ndarray:
        return pose_at(self.times, self.poses, time)

    def velocity_at(self, time: float) -> np.ndarray:
        """Over the INTERVAL around that time, or else the nearest one."""
        span = min(INTERVAL, self.times[-1] - self.times[0])
        ends = np.clip(time - span / 2, self.times[0], self.times[-1] - span) + np.array([0, span])
        return np.array([np.diff(np.interp(ends, self.times, axis))[0] for axis in self.positions.T]) / (span or 1)

    def at(self, times: np.ndarray) -> "Trajectory":
        return Trajectory(times, np.stack([self.pose_at(time) for time in times]))

    def transformed(self, change: Similarity) -> "Trajectory":
        return self._replace(poses=np.stack([change.pose(pose) for pose in self.poses]))

    def smoothed(self) -> "Trajectory":
        """Evenly spaced in time, without the jitter of labels."""
        even = self.at(even_times(self.times[0], self.times[-1]))
        window = min(round(SMOOTHED_OVER / INTERVAL), len(even.times))
        if window < 4:
            return even
        turns = quaternions.from_matrix(even.poses[:, :3, :3])
        turns[1:] *= np.sign((turns[1:] * turns[:-1]).sum(1)).cumprod()[:, None]
        positions, turns = (savgol_filter(values, window, 2, axis=0) for values in (even.positions, turns))
        return even._replace(poses=poses_from(quaternions.to_matrix(turns), positions))


def even_times(first: float, last: float) -> np.ndarray:
    return np.linspace(first, last, max(round((last - first) / INTERVAL), last > first) + 1)


def poses_from(rotations: np.ndarray, positions: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations, positions
    return poses


def heights_above(ground: Ground | None, points: np.ndarray) -> np.ndarray:
    """NaN where there is no ground."""
    if ground is None:
        return np.full(points.shape[:-1], np.nan)
    return ground.height_above(ground.origin.new_tensor(points)).double().numpy(force=True)


def standing(ground: Ground | None, places: np.ndarray, headings: np.ndarray, size: np.ndarray) -> np.ndarray:
    """[K, 4, 4] poses of a box that stands on the ground at each of a path's places, leaning as its wheels would.

    Where the path leaves the ground, it keeps its last height above it.
    """
    ahead = unit(headings - (headings @ UP)[:, None] * UP)
    left = np.cross(UP, ahead)
    reaches = np.stack([ahead * size[0], -ahead * size[0], left * size[1], -left * size[1]]) / 2
    front, back, near, far = heights = heights_above(ground, places + reaches)
    drops, is_known = heights.mean(0), np.isfinite(heights).all(0)
    if not is_known.any():
        return poses_from(np.stack([ahead, left, np.cross(ahead, left)], axis=-1), places)
    drops = np.interp(np.arange(len(places)), np.flatnonzero(is_known), drops[is_known])
    ahead = unit(ahead + np.nan_to_num((back - front) / size[0])[:, None] * UP)
    up = unit(np.cross(ahead, left + np.nan_to_num((far - near) / size[1])[:, None] * UP))
    centres = places - drops[:, None] * UP + up * size[2] / 2
    return poses_from(np.stack([ahead, np.cross(up, ahead), up], axis=-1), centres)
