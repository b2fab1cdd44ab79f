"""Moving a vehicle's cameras as one body, in metres and degrees."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.scene.frame import Frame, in_order

# Frames with one number that stand further apart than this many metres are not of one vehicle.
MAX_RIG_SIZE = 6.0


class Vehicle(NamedTuple):
    pose: np.ndarray
    """x right, y down, z along the road, at the camera that looks most nearly ahead."""
    travelled: float
    """Metres since the traversal's first frame."""


def level_axes(forward: np.ndarray, up: np.ndarray) -> np.ndarray:
    right = unit(np.cross(forward, up))
    return np.stack([right, np.cross(unit(forward), right), unit(forward)], axis=1)


def _mount(cameras: Sequence[Camera], up: np.ndarray) -> np.ndarray:
    """The vehicle's axes in the frame of one camera, from the way that camera travels."""
    rotations, steps = np.stack([c.rotation for c in cameras]), np.diff([c.position for c in cameras], axis=0)
    local_up = unit((up @ rotations).mean(0))
    forward = np.einsum("ni,nij->j", steps.reshape(-1, 3), rotations[:-1] + rotations[1:])
    # Cameras that do not keep one bearing to their path are on no vehicle, and each just looks ahead.
    if not np.linalg.norm(np.cross(forward, local_up)) > np.linalg.norm(steps.reshape(-1, 3), axis=1).sum():
        forward = np.array([0, 0, 1]) - local_up[2] * local_up
    return level_axes(forward, local_up)


def _instant(frame: Frame) -> tuple:
    numbers = re.findall(r"[0-9]+", frame.stem)
    return frame.traversal, frame.timestamp if frame.timestamp is not None else (numbers or [frame.name])[-1]


def vehicles(frames: Sequence[Frame], metres_per_unit: float) -> dict[str, Vehicle]:
    """The vehicle behind each frame, by its name. Names must sort in the order the frames were taken."""
    up, by_sensor = up_direction([frame.camera for frame in frames]), defaultdict(list)
    for frame in in_order(frames):
        by_sensor[frame.traversal, frame.sensor].append(frame)
    own, aheadness, together = {}, {}, defaultdict(list)
    for series in by_sensor.values():
        cameras = [frame.camera for frame in series]
        mount, positions = _mount(cameras, up), np.stack([camera.position for camera in cameras])
        distances = np.linalg.norm(np.diff(positions, axis=0, prepend=positions[:1]), axis=1).cumsum() * metres_per_unit
        for frame, travelled in zip(series, distances, strict=True):
            own[frame.name] = Vehicle(pose_from(frame.camera.rotation @ mount, frame.camera.position), travelled)
            aheadness[frame.name] = mount[2, 2]
            together[_instant(frame)].append(frame.name)
    for names in together.values():
        lead = own[max(names, key=aheadness.__getitem__)]
        for name in names:
            if np.linalg.norm(own[name].pose[:3, 3] - lead.pose[:3, 3]) * metres_per_unit < MAX_RIG_SIZE:
                own[name] = lead
    return own


def moved(camera: Camera, vehicle: Vehicle, offset: Offset, metres_per_unit: float) -> Camera:
    lateral, yaw = offset.lateral, np.radians(offset.yaw)
    if offset.lane_change:
        done = np.clip((vehicle.travelled - offset.lane_change_start) / offset.lane_change, 0, 1)
        # The quintic starts and ends with no sideways speed or acceleration, and the car points along it.
        yaw += np.arctan(lateral / offset.lane_change * 30 * done**2 * (1 - done) ** 2)
        lateral *= done**3 * (10 - 15 * done + 6 * done**2)
    turn = Rotation.from_euler("YX", [yaw, np.radians(offset.pitch)]).as_matrix()
    change = pose_from(turn, np.array([lateral, -offset.height, offset.forward]) / metres_per_unit)
    # Relative to the vehicle first, so that map coordinates keep their precision.
    axes, origin = vehicle.pose[:3, :3], vehicle.pose[:3, 3]
    mounted = pose_from(axes.T @ camera.rotation, (camera.position - origin) @ axes)
    return camera.at(vehicle.pose @ (change @ mounted))
