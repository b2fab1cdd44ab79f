"""The vehicle that carries a camera, and moving the two as one body."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import pose_from, unit


class Vehicle(NamedTuple):
    pose: np.ndarray
    """[4, 4] vehicle to world: x right, y down and z ahead, at the camera that looks most nearly ahead."""
    travelled: float
    """How far ahead of its first frame it is, along the road. Backing up takes from it."""

    @property
    def position(self) -> np.ndarray:
        return self.pose[:3, 3]

    @property
    def heading(self) -> np.ndarray:
        return self.pose[:3, 2]


def level_axes(forward: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The columns right, down and ahead."""
    right = unit(np.cross(forward, up))
    return np.stack([right, np.cross(unit(forward), right), unit(forward)], axis=1)


def eased(done: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The share of a lane change, and its slope. The quintic starts and ends with no sideways speed or acceleration."""
    done = np.clip(np.asarray(done), 0, 1)
    return done**3 * (10 - 15 * done + 6 * done**2), 30 * done**2 * (1 - done) ** 2


def _lane_change(offset: Offset, travelled: float) -> tuple[float, float]:
    """Metres to the right at this point of the drive, and the radians by which the car points that way."""
    if not offset.lane_change:
        return offset.lateral, 0.0
    share, rate = eased((abs(travelled) - offset.lane_change_start) / offset.lane_change)
    return float(share * offset.lateral), np.sign(travelled) * np.arctan(rate * offset.lateral / offset.lane_change)


def offset_vehicle(vehicle: Vehicle, offset: Offset) -> Vehicle:
    """The vehicle that `offset` describes beside this one, in a world of metres."""
    lateral, steering = _lane_change(offset, vehicle.travelled)
    turn = Rotation.from_euler("YX", [np.radians(offset.yaw) + steering, np.radians(offset.pitch)]).as_matrix()
    return vehicle._replace(pose=vehicle.pose @ pose_from(turn, np.array([lateral, -offset.height, offset.forward])))


def remounted(camera: Camera, old: Vehicle, new: Vehicle) -> Camera:
    """The camera in the same place on another vehicle."""
    axes = old.pose[:3, :3]
    return camera.at(new.pose @ pose_from(axes.T @ camera.rotation, (camera.position - old.position) @ axes))
