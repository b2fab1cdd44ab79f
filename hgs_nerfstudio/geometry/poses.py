"""Distances between poses, and poses between poses."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import RIGID_TOLERANCE, Camera

ROTATION_WEIGHT = 10.0


def pose_from(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose


def inverted(pose: np.ndarray) -> np.ndarray:
    """Of a rigid pose. LAPACK's inverse would wake threads that then take the rasteriser's cores."""
    return pose_from(pose[:3, :3].T, -pose[:3, 3] @ pose[:3, :3])


def nearest_rigid(pose: np.ndarray) -> np.ndarray:
    """A pose whose numbers were rounded, with an exact rotation again."""
    left, stretches, right = np.linalg.svd(pose[:3, :3])
    if np.abs(stretches - 1).max() > 2 * RIGID_TOLERANCE or np.linalg.det(pose[:3, :3]) < 0:
        raise ValueError("a pose in it is scaled, sheared or mirrored")
    return pose_from(left @ right, pose[:3, 3])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def interpolate(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    """The pose `share` of the way along the straight line and the shortest turn."""
    turn = Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
    rotation = start[:3, :3] @ Rotation.from_rotvec(share * turn).as_matrix()
    return pose_from(rotation, start[:3, 3] + share * (end[:3, 3] - start[:3, 3]))


def pose_at(times: np.ndarray, poses: np.ndarray, time: float) -> np.ndarray:
    """Between [N, 4, 4] poses at rising times. Beyond their ends, the first or the last step goes on."""
    if len(times) == 1:
        return poses[0]
    after = int(np.searchsorted(times, time).clip(1, len(times) - 1))
    return interpolate(poses[after - 1], poses[after], (time - times[after - 1]) / (times[after] - times[after - 1]))


class PoseIndex:
    """The paper's pose distance to a set of cameras: metres + 10 · min(‖q − q′‖, ‖q + q′‖)."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        poses = np.stack([camera.pose for camera in cameras])
        self._positions = poses[:, :3, 3]
        self._quaternions = quaternions.from_matrix(poses[:, :3, :3])

    def __len__(self) -> int:
        return len(self._positions)

    def distances(self, pose: np.ndarray, ahead: np.ndarray | float = 0.0) -> np.ndarray:
        """[..., N] from the pose moved by each of [...] metres along its view."""
        positions = pose[:3, 3] + np.multiply.outer(ahead, pose[:3, 2])
        quaternion = quaternions.from_matrix(pose[:3, :3])
        turn = np.minimum(*(np.linalg.norm(self._quaternions + sign * quaternion, axis=1) for sign in (-1, 1)))
        return np.linalg.norm(self._positions - positions[..., None, :], axis=-1) + ROTATION_WEIGHT * turn

    def weights(self, pose: np.ndarray) -> np.ndarray:
        """Shares for blending what is known at each camera: all on one at its own pose, and smooth in between."""
        weights = (self.distances(pose) + 1e-3) ** -4
        return weights / weights.sum()

    def nearest(self, pose: np.ndarray) -> int:
        return int(self.distances(pose).argmin())
