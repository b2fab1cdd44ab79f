"""A drive through the generated street with two cameras, a lidar and labelled vans, and its truth."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.street import SAMPLES
from hgs_nerfstudio.synthetic.terrain import place
from tests.support.truth import TRUTH

START, INTERVAL, SPEED = 1_317_042_272.0, 0.1, 12.0
VAN = np.array([4.6, 1.9, 2.1])
# Where each van starts along the road, how far to the left it is, and its speed.
VANS = {"moving": (11.0, -3.2, 9.0), "parked": (24.0, 3.4, 0.0)}
# From a camera's axes to a vehicle's, which are ahead, left and up.
LOOKING_AHEAD = pose_from(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))


def turned(position, *degrees):
    return pose_from(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), np.array(position, float))


LIDAR_MOUNT = turned([0.8, -0.3, 1.5], 0.8, -0.4, 1.5)
CAMERA_MOUNTS = [turned([1.1, -0.3, 1.3], 0.3, 4, -0.5) @ LOOKING_AHEAD @ turned([x, 0, 0], 0, 0, 0) for x in (0, 0.5)]


class Instant(NamedTuple):
    time: float
    vehicle: np.ndarray
    cameras: list[Camera]
    pictures: list[np.ndarray]
    moving: np.ndarray
    """Where the first camera sees the moving van."""
    points: np.ndarray
    """In the world."""
    on_moving: np.ndarray
    boxes: dict[str, np.ndarray]
    """The pose of each van's centre."""

    @property
    def lidar(self):
        return self.vehicle @ LIDAR_MOUNT

    def points_from(self, pose):
        return ((self.points - pose[:3, 3]) @ pose[:3, :3]).astype(np.float32)


def _on_road(along, left, height, *lean):
    heading = np.degrees(np.arctan(TRUTH.terrain.curve * along))
    return turned(place(TRUTH.terrain, along, left, height), *lean, heading)


def vehicle_pose(seconds):
    return _on_road(SPEED * seconds, 0, 0.35, 0.2 * np.sin(seconds / INTERVAL), -1)


def van_poses(seconds):
    return {name: _on_road(at + speed * seconds, left, 1.25, 0, 0) for name, (at, left, speed) in VANS.items()}


def solids_with(boxes):
    materials = {"moving": furniture.TRAFFIC, "parked": furniture.STONE}
    vans = [
        [*pose[:3, 3], *VAN / 2, np.arctan2(pose[1, 0], pose[0, 0]), 0.8, 0.2, 0.1, furniture.BOX, materials[name]]
        for name, pose in boxes.items()
    ]
    return np.vstack([TRUTH.solids, vans])


def _scan(pose, solids, width):
    """Beams from 6° up to 25° down, with gaps between them."""
    view = Camera(pose @ LOOKING_AHEAD, 0.4 * width, 0.25 * width, width / 2, width / 40, width, width // 7)
    truth, fine = TRUTH.sample(view, solids), view.resized(SAMPLES * view.width, SAMPLES * view.height)
    is_hit = (truth.depth > 0) & (truth.depth < 80)
    is_hit[1::2] = False
    return (fine.rays().numpy() * truth.depth[..., None] + fine.position)[is_hit], truth.moving[is_hit]


@cache
def drive(count=10, width=192, height=108):
    instants = []
    for number in range(count):
        seconds = number * INTERVAL
        vehicle, boxes = vehicle_pose(seconds), van_poses(seconds)
        lens, solids = (0.7 * width, 0.7 * width, width / 2 + 1, height / 2 - 1, width, height), solids_with(boxes)
        cameras = [Camera(vehicle @ mount, *lens) for mount in CAMERA_MOUNTS]
        seen = [TRUTH.sample(camera, solids) for camera in cameras]
        pictures = [images.to_bytes(images.resize(truth.rgb, (width, height))) for truth in seen]
        moving, scan = seen[0].moving[::SAMPLES, ::SAMPLES], _scan(vehicle @ LIDAR_MOUNT, solids, width)
        instants.append(Instant(START + seconds, vehicle, cameras, pictures, moving, *scan, boxes))
    return instants


def opencv_matrix(camera):
    return camera.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


def assert_is_the_drive(scene, instants, sensors, metres=1e-4, lidar_metres=1e-3, start=START, has_tracks=True):
    """Up to the rigid change of world that the first camera shows."""
    first = next(frame for frame in scene.frames if frame.sensor == sensors[0])
    to_truth = instants[0].cameras[0].pose @ np.linalg.inv(first.camera.pose)
    times = [instant.time - START + start for instant in instants]
    assert scene.metres_per_unit == 1
    for index, sensor in enumerate(sensors):
        frames = [frame for frame in scene.train if frame.sensor == sensor]
        np.testing.assert_allclose([frame.timestamp for frame in frames], times, rtol=0, atol=1e-5)
        for frame, instant in zip(frames, instants, strict=True):
            np.testing.assert_allclose(to_truth @ frame.camera.pose, instant.cameras[index].pose, atol=metres)
            np.testing.assert_allclose(frame.camera.matrix, instant.cameras[index].matrix, atol=1e-3)
    np.testing.assert_allclose([sweep.timestamp for sweep in scene.sweeps], times, rtol=0, atol=1e-5)
    for sweep, instant in zip(scene.sweeps, instants, strict=True):
        np.testing.assert_allclose(to_truth @ sweep.pose, instant.lidar, atol=metres)
        points = sweep.points() @ to_truth[:3, :3].T + to_truth[:3, 3]
        np.testing.assert_allclose(points, instant.points, atol=lidar_metres)
    assert [track.moves for track in scene.tracks] == ([True, False] if has_tracks else [])
    for track, name in zip(scene.tracks, VANS, strict=False):
        between = track.box_at(times[0] + INTERVAL / 2)
        np.testing.assert_allclose(between.size, VAN)
        np.testing.assert_allclose(to_truth @ between.pose, van_poses(instants[0].time - START + 0.05)[name], atol=0.01)
