"""The change from a dataset's frame of reference to the upright, unit-sized one that nerfstudio works in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.geometry.vehicle import Vehicle


@dataclass(frozen=True, eq=False)
class Similarity:
    """x ↦ scale · rotation · (x − origin)."""

    rotation: np.ndarray
    origin: np.ndarray
    scale: float

    @staticmethod
    def from_matrix(matrix: np.ndarray, scale: float) -> "Similarity":
        """From nerfstudio's form: a rigid [3, 4] matrix, and then a scale."""
        rotation = matrix[:3, :3]
        return Similarity(rotation, -np.linalg.solve(rotation, matrix[:3, 3]), float(scale))

    @property
    def matrix(self) -> np.ndarray:
        """[3, 4] without the scale."""
        return np.c_[self.rotation, -self.rotation @ self.origin]

    def points(self, points: np.ndarray) -> np.ndarray:
        return self.scale * (points - self.origin) @ self.rotation.T

    def pose(self, pose: np.ndarray) -> np.ndarray:
        return pose_from(self.rotation @ pose[:3, :3], self.points(pose[:3, 3]))

    def camera(self, camera: Camera) -> Camera:
        return camera.at(self.pose(camera.pose))

    def vehicle(self, vehicle: Vehicle) -> Vehicle:
        return Vehicle(self.pose(vehicle.pose), self.scale * vehicle.travelled)

    def scaled(self, factor: float) -> "Similarity":
        """This change, and then every length times `factor`."""
        return Similarity(self.rotation, self.origin, self.scale * factor)

    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, -self.scale * self.rotation @ self.origin, 1 / self.scale)


def scaling(factor: float) -> Similarity:
    return Similarity(np.eye(3), np.zeros(3), factor)


def up_direction(cameras: Sequence[Camera]) -> np.ndarray:
    """The cameras' mean up, less their pitch: a vehicle travels level with its road, however its cameras are aimed."""
    up = unit(-np.mean([camera.rotation[:, 1] for camera in cameras], axis=0))
    positions = np.stack([camera.position for camera in cameras])
    offsets = positions - positions.mean(0)
    spreads, axes = np.linalg.eigh(offsets.T @ offsets)
    travel = axes[:, -1]
    if spreads[-1] > 0 and abs(travel @ up) < 0.5:
        up = unit(up - (travel @ up) * travel)
    return up if up.any() else np.array([0.0, 0.0, 1.0])


def upright_rotation(cameras: Sequence[Camera]) -> np.ndarray:
    """The shortest turn that points the cameras' up along z."""
    return Rotation.align_vectors([[0, 0, 1]], [up_direction(cameras)])[0].as_matrix()


def normalising(cameras: Sequence[Camera]) -> Similarity:
    """Centre the cameras, turn up to z, and fit them in the unit ball."""
    positions = np.stack([camera.position for camera in cameras])
    origin = positions.mean(0)
    reach = float(np.linalg.norm(positions - origin, axis=1).max())
    return Similarity(upright_rotation(cameras), origin, 1 / reach if reach > 0 else 1.0)
