"""Carrying the adjustments of the keyframes' poses over to the other frames of the same drive.

They are made once, to frames. Nothing corrects a camera that is handed in to be rendered.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import PoseIndex, pose_from
from hgs_nerfstudio.geometry.route import Route
from hgs_nerfstudio.scene.frame import Frame

# In metres from a keyframe's vehicle: a vehicle this near is taken to be the same one, and to share its errors.
MAX_ASIDE, MAX_ALONG = 1.5, 5.0
# Poses that differ by less, in metres or radians, differ by rounding.
UNCHANGED = 1e-6


class Adjustment(NamedTuple):
    """How far the keyframes' poses were moved from those that the scene gives."""

    median_metres: float = 0.0
    max_metres: float = 0.0
    median_degrees: float = 0.0
    max_degrees: float = 0.0

    def __bool__(self) -> bool:
        return any(self)

    def __str__(self) -> str:
        return (
            f"The poses were adjusted to fit the images: typically by {100 * self.median_metres:.1f} cm and "
            f"{self.median_degrees:.2f}°, and at most by {100 * self.max_metres:.1f} cm and {self.max_degrees:.2f}°."
        )


class PoseCorrections:
    def __init__(self, keyframes: Sequence[Camera], vehicles: np.ndarray, adjusted: np.ndarray) -> None:
        """Beside each keyframe's camera as given, its vehicle's pose and its own adjusted one: [K, 4, 4] in metres."""
        given = np.stack([camera.pose for camera in keyframes])
        self._index, self._route = PoseIndex(keyframes), Route(vehicles[:, :3, 3], vehicles[:, :3, 2])
        self._shifts = adjusted[:, :3, 3] - given[:, :3, 3]
        self._turns = Rotation.from_matrix(adjusted[:, :3, :3] @ given[:, :3, :3].transpose(0, 2, 1)).as_rotvec()

    def size(self) -> Adjustment:
        metres, radians = (np.linalg.norm(changes, axis=1) for changes in (self._shifts, self._turns))
        if max(metres.max(), radians.max()) < UNCHANGED:
            return Adjustment()
        degrees = np.degrees(radians)
        return Adjustment(*map(float, (np.median(metres), metres.max(), np.median(degrees), degrees.max())))

    def is_on_board(self, vehicle_pose: np.ndarray) -> bool:
        gap = self._route.gap(vehicle_pose[:3, 3], vehicle_pose[:3, 2])
        return gap.aside < MAX_ASIDE and gap.along < MAX_ALONG

    def corrected(self, camera: Camera) -> Camera:
        weights = self._index.weights(camera.pose)
        turn = Rotation.from_rotvec(weights @ self._turns).as_matrix()
        return camera.at(pose_from(turn @ camera.rotation, camera.position + weights @ self._shifts))

    def apply(self, frame: Frame) -> Frame:
        return frame.seen_by(self.corrected(frame.camera)) if self.is_on_board(frame.vehicle.pose) else frame
