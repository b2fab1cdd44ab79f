"""A KITTI raw drive, synced and rectified. Its world is east, north and up, from its first GPS fix."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.files import content_lines
from hgs_nerfstudio.scene.layouts import kitti_files
from hgs_nerfstudio.scene.layouts.kitti_files import CAMERAS, UNCHANGED, Calibration, numbered_files
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import FloatRows, Sweep
from hgs_nerfstudio.scene.tracklets import Label, Tracklet, tracklets_of

NAME = "KITTI raw"
TIMES, TRACKS = "timestamps.txt", "tracklet_labels.xml"
EARTH_RADIUS = 6378137.0
# A fix starts with latitude, longitude, altitude, roll, pitch and yaw.
FIX_NUMBERS = 30


class SkewedRows(NamedTuple):
    """A raw sweep, whose lidar drove on while it turned: clockwise, from behind, facing ahead at the sweep's time."""

    path: Path
    turn: np.ndarray
    """The lidar's own, in one revolution, as a rotation vector in its frame."""
    shift: np.ndarray

    def read(self) -> np.ndarray:
        points = FloatRows(self.path, kitti_files.LIDAR_COLUMNS).read()
        revolutions = -np.arctan2(points[:, 1:2], points[:, :1]) / (2 * np.pi)
        return points + revolutions * (np.cross(self.turn, points) + self.shift)


def _sensor(camera: int) -> str:
    return f"image_{camera:02d}"


def recognises(root: Path) -> bool:
    return any((root / sensor / "data").is_dir() for sensor in ("oxts", *map(_sensor, CAMERAS)))


def _calibration(root: Path, name: str) -> Calibration:
    file, date = f"calib_{name}.txt", root.resolve().parent
    places = (folder / file for folder in (root, root / "calib", root.absolute().parent, date))
    path = next(filter(Path.is_file, places), None)
    if path is None:
        raise HgsError(
            f"{date / file} is missing. Download the calibration of the drive's date, and put its three calib_*.txt "
            "files in the drive's folder or beside it."
        )
    return Calibration(path)


def _gps_poses(root: Path) -> dict[int, np.ndarray]:
    files, fixes = numbered_files(root / "oxts/data", [".txt"]), []
    if not files:
        raise HgsError(f"{root / 'oxts/data'} holds no GPS fixes, so there are no poses. Unpack the whole drive again.")
    for path in files.values():
        with reading(path, UNCHANGED):
            fixes.append(kitti_files.numbers_in(" ".join(line for _, line in content_lines(path)), FIX_NUMBERS, "it"))
    table = np.array(fixes)
    latitudes, longitudes = np.radians(table[:, :2].T)
    # Mercator's projection, true to scale at the first fix, as in KITTI's own tools.
    radius = EARTH_RADIUS * np.cos(latitudes[0])
    places = np.c_[radius * longitudes, radius * np.log(np.tan(np.pi / 4 + latitudes / 2)), table[:, 2]]
    turns = Rotation.from_euler("xyz", table[:, 3:6]).as_matrix()
    return {
        number: pose_from(turn, place) for number, turn, place in zip(files, turns, places - places[0], strict=True)
    }


def _times(path: Path, numbers: list[int]) -> dict[int, float]:
    """In seconds since 1970. The file has a line for each frame of the drive, or for each of these alone."""
    with reading(path, UNCHANGED):
        stamps = np.array([line for _, line in content_lines(path)], "datetime64[ns]")
        seconds = ((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")).tolist()
        if not (np.diff(seconds) > 0).all():
            raise ValueError("its times do not rise")
        if len(seconds) > numbers[-1]:
            return dict(enumerate(seconds))
        if len(seconds) != len(numbers):
            raise ValueError(f"it has {len(seconds)} times, for {len(numbers)} frames numbered up to {numbers[-1]}")
    return dict(zip(numbers, seconds, strict=True))


def _clock(root: Path, sensor: str, numbers: list[int]) -> dict[int, float]:
    """A camera's own, or else that of the GPS, which is within a few milliseconds of it."""
    own, gps = root / sensor / TIMES, root / "oxts" / TIMES
    return _times(gps if gps.is_file() and not own.is_file() else own, numbers)


def _unskewed(sweep: Sweep, lidar_poses: dict[int, np.ndarray]) -> Sweep:
    number = int(sweep.returns.path.stem)
    before, after = (near if near in lidar_poses else number for near in (number - 1, number + 1))
    start, end = (np.linalg.inv(sweep.pose) @ lidar_poses[near] for near in (before, after))
    turn = Rotation.from_matrix(end[:3, :3] @ start[:3, :3].T).as_rotvec()
    revolutions = max(after - before, 1)
    return replace(
        sweep, returns=SkewedRows(sweep.returns.path, turn / revolutions, (end - start)[:3, 3] / revolutions)
    )


def _tracks(path: Path, lidar_poses: dict[int, np.ndarray], times: dict[int, float]) -> list[Tracklet]:
    def values(item: ElementTree.Element, *tags: str) -> np.ndarray:
        return np.array([float(item.findtext(tag, "")) for tag in tags])

    def box(label: ElementTree.Element, size: np.ndarray, number: int) -> Box:
        turn = Rotation.from_euler("xyz", values(label, "rx", "ry", "rz")).as_matrix()
        # KITTI gives the middle of the box's floor.
        centre = values(label, "tx", "ty", "tz") + turn[:, 2] * size[2] / 2
        return Box(lidar_poses[number] @ pose_from(turn, centre), size)

    labels = []
    with reading(path, "Download it again, or delete it to do without tracks.", ElementTree.ParseError):
        for index, item in enumerate(ElementTree.parse(path).findall("tracklets/item")):
            kind, size = item.findtext("objectType", ""), values(item, "l", "w", "h")
            for number, label in enumerate(item.findall("poses/item"), int(item.findtext("first_frame", ""))):
                if number in lidar_poses and number in times:
                    labels.append(Label(str(index), kind, times[number], box(label, size, number)))
        return tracklets_of(labels)


def read(root: Path) -> Scene:
    if root.resolve().name.endswith("_extract"):
        raise HgsError(f"{root} is unsynced and unrectified. Download the drive's synced+rectified data, named _sync.")
    photographs = kitti_files.photographs_in({camera: root / _sensor(camera) / "data" for camera in CAMERAS})
    cameras, lidar_to_camera = _calibration(root, "cam_to_cam"), _calibration(root, "velo_to_cam").pose("R", "T")
    lidar_mount = np.linalg.inv(_calibration(root, "imu_to_velo").pose("R", "T"))
    camera_mount = np.linalg.inv(cameras.pose("R_rect_00") @ lidar_to_camera)
    lidar_poses = {number: pose @ lidar_mount for number, pose in _gps_poses(root).items()}
    poses = {number: pose @ camera_mount for number, pose in lidar_poses.items()}
    by_camera = {}
    times: dict[int, float] = {}
    for camera, files in photographs.items():
        clock = _clock(root, _sensor(camera), list(files))
        width, height = cameras.matrix(f"S_rect_{camera:02d}", 2).round().astype(int).tolist()
        by_camera[camera] = kitti_files.camera_frames(
            _sensor(camera), files, cameras, f"P_rect_{camera:02d}", (width, height), poses, clock
        )
        times |= clock
    train, spare = kitti_files.colour_and_spare(by_camera, root)
    raw_sweeps = kitti_files.sweeps_in(root / "velodyne_points/data", lidar_poses, times)
    sweeps = [_unskewed(sweep, lidar_poses) for sweep in raw_sweeps]
    tracks = _tracks(root / TRACKS, lidar_poses, times) if (root / TRACKS).is_file() else []
    return Scene(root, NAME, train, [], spare, metres_per_unit=1.0, sweeps=sweeps, tracks=tracks)
