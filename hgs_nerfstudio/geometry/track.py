"""One camera's poses in the order that it took them, as steps and turns. Nothing here needs to know the scale."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import rank_filter
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import unit

# A step is a jump if it is this many times as long as those around it.
JUMP_RATIO = 10.0
MAX_GAP_SHARE = 1 / 8
# Steps shorter than this share of the typical one are a standing car's jitter, and have no direction.
STANDING_SHARE = 0.25


def degrees_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For [..., 3] vectors."""
    return np.degrees(np.arccos((unit(first) * unit(second)).sum(-1).clip(-1, 1)))


def turn_degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For [..., 3, 3] rotations."""
    return np.degrees(np.arccos((((first * second).sum((-1, -2)) - 1) / 2).clip(-1, 1)))


class Track:
    """N poses, and the N − 1 steps between them."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self.poses = np.stack([camera.pose for camera in cameras])
        self.positions, self.rotations = self.poses[:, :3, 3], self.poses[:, :3, :3]
        self.steps = np.diff(self.positions, axis=0)
        self.lengths = np.linalg.norm(self.steps, axis=1)
        self.turns = turn_degrees(self.rotations[:-1], self.rotations[1:])
        # Each step's direction as the camera saw it, halfway through the turn. On a vehicle it hardly changes.
        self.bearings = unit(np.einsum("ni,nij->nj", self.steps, self.rotations[:-1] + self.rotations[1:]))
        self.usual_lengths = self._usual_lengths()
        self.is_jump = self.lengths > JUMP_RATIO * self.usual_lengths
        self.typical_length = self._typical_length()
        self.is_moving = self.lengths > STANDING_SHARE * self.typical_length

    def _usual_lengths(self) -> np.ndarray:
        """The third longest of the seven steps around each, since a wild pose makes two long ones."""
        if len(self.lengths) < 4:
            return self.lengths
        return rank_filter(np.pad(self.lengths, 3, mode="median", stat_length=5), -3, size=7)[3:-3]

    def _typical_length(self) -> float:
        """Half of the way is covered in steps at least this long, however long the car stood still."""
        lengths = np.sort(self.lengths[~self.is_jump])
        return float(lengths[np.searchsorted(lengths.cumsum(), lengths.sum() / 2)]) if len(lengths) else 0.0

    def swerves(self) -> np.ndarray:
        """[N − 1] the degrees by which each step's bearing differs from the last one's; 0 where the car stands."""
        degrees = np.zeros(len(self.steps))
        degrees[1:] = degrees_between(self.bearings[:-1], self.bearings[1:]) * self.is_moving[:-1] * self.is_moving[1:]
        return degrees

    def extent(self) -> float:
        """The size of the ground that it covers, without its jumps."""
        # Frequent jumps are no gaps: they lead from one instant of a rig's cameras to the next.
        is_gap = self.is_jump & (self.is_jump.sum() <= MAX_GAP_SHARE * len(self.poses))
        stretches = np.split(self.positions, np.flatnonzero(is_gap) + 1)
        whole, *parts = (float(np.linalg.norm(np.ptp(places, axis=0))) for places in (self.positions, *stretches))
        return min(whole, sum(parts))

    def poses_at(self, places: np.ndarray) -> np.ndarray:
        """[M, 4, 4] at fractional indices: along straight lines and the shortest turns."""
        before = np.floor(places).astype(int)
        after, shares = np.minimum(before + 1, len(self.poses) - 1), (places - before)[:, None]
        turns = Rotation.from_matrix(self.rotations[before].transpose(0, 2, 1) @ self.rotations[after]).as_rotvec()
        poses = self.poses[before]
        poses[:, :3, :3] = self.rotations[before] @ Rotation.from_rotvec(shares * turns).as_matrix()
        poses[:, :3, 3] += shares * (self.positions[after] - self.positions[before])
        return poses
