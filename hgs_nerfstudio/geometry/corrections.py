"""Carrying the small adjustments of the training poses over to the other cameras of the same vehicle."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import PoseIndex, pose_from

# Within the first distance of the recording, in metres, a camera is taken to share its errors; past the second, not.
ON_BOARD, ELSEWHERE = 1.2, 2.2


class PoseCorrections:
    def __init__(self, given: Sequence[Camera], adjusted: np.ndarray, metres_per_unit: float) -> None:
        poses = np.stack([camera.pose for camera in given])
        self._index = PoseIndex(given, metres_per_unit)
        self._positions, self._shifts = poses[:, :3, 3], adjusted[:, :3, 3] - poses[:, :3, 3]
        self._turns = Rotation.from_matrix(adjusted[:, :3, :3] @ poses[:, :3, :3].transpose(0, 2, 1)).as_rotvec()

    def apply(self, camera: Camera) -> Camera:
        if not self._shifts.any():
            return camera
        metres = np.linalg.norm(self._positions - camera.position, axis=1).min() * self._index.metres_per_unit
        weights = self._index.weights(camera.pose) * np.interp(metres, [ON_BOARD, ELSEWHERE], [1, 0])
        turn = Rotation.from_rotvec(weights @ self._turns).as_matrix()
        return camera.at(pose_from(turn @ camera.rotation, camera.position + weights @ self._shifts))
