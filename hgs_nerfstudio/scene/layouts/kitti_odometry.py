"""A KITTI odometry sequence. Its world is the frame of camera 0 at the first instant."""

from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.clocks import FRAME_INTERVAL
from hgs_nerfstudio.scene.files import content_lines, subfolders
from hgs_nerfstudio.scene.layouts import kitti_files
from hgs_nerfstudio.scene.layouts.kitti_files import CAMERAS, UNCHANGED, Calibration
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import Sweep

NAME = "KITTI odometry"
SEQUENCES, CALIBRATION, TIMES, LIDAR = "sequences", "calib.txt", "times.txt", "velodyne"
# SemanticKITTI keeps a sequence's poses in its own folder.
OWN_POSES = "poses.txt"
# The calibration states no size. These are KITTI's, by its three focal lengths, so that resized pictures are known.
SIZES = {718.856: (1241, 376), 721.538: (1242, 375), 707.091: (1226, 370)}
# Any other camera's principal point must lie within this share of its picture from the middle.
MAX_OFF_CENTRE = 0.1


def _has_cameras(root: Path) -> bool:
    return any((root / f"image_{camera}").is_dir() for camera in CAMERAS)


def recognises(root: Path) -> bool:
    is_listed = root.resolve().parent.name == SEQUENCES
    has_parts = any((root / name).exists() for name in (CALIBRATION, TIMES))
    if _has_cameras(root):
        return is_listed or has_parts
    # The calibration's download makes a folder for every sequence. Those with pictures are the ones that are meant.
    return is_listed and (has_parts or (root / LIDAR).is_dir()) and not any(map(_has_cameras, subfolders(root / "..")))


def _poses(root: Path) -> dict[int, np.ndarray]:
    folders = root.absolute(), root.resolve()
    places = [folder.parent.parent / "poses" / f"{folder.name}.txt" for folder in folders]
    path = next(filter(Path.is_file, [*places, root / OWN_POSES]), None)
    if path is None:
        raise HgsError(
            f"{places[-1]} is missing, so the sequence has no poses. They are a download of their own, the ground "
            f"truth poses, to unpack beside `{SEQUENCES}`. Sequences 11 to 21 have none: put your own in "
            f"{root / OWN_POSES}."
        )
    with reading(path, "Each line must be a 3×4 pose of camera 0, row by row."):
        rows = [kitti_files.numbers_in(line, 12, f"line {number}") for number, line in content_lines(path)]
        if not rows:
            raise ValueError("it is empty")
        return dict(enumerate(map(kitti_files.rigid_pose, rows)))


def _times(root: Path, last_frame: int) -> dict[int, float]:
    path = root / TIMES
    if not path.is_file():
        say(f"{path} is missing, so frames are taken to be {FRAME_INTERVAL} s apart.")
        return {number: number * FRAME_INTERVAL for number in range(last_frame + 1)}
    with reading(path, UNCHANGED):
        times = [float(line) for _, line in content_lines(path)]
        if len(times) <= last_frame or not (np.diff(times) > 0).all():
            raise ValueError(f"it needs a rising time for each of the frames 0 to {last_frame}")
    return dict(enumerate(times))


def _size_of(photograph: Path, calibration: Calibration, key: str) -> tuple[int, int]:
    """The one that the calibration is for."""
    projection = calibration.matrix(key, 3, 4)
    if known := SIZES.get(round(projection[0, 0], 3)):
        return known
    with images.opened(photograph) as image:
        size, centre = image.size, projection[:2, 2]
    if np.abs(centre / size - 0.5).max() > MAX_OFF_CENTRE:
        raise HgsError(
            f"{photograph} is {size[0]}×{size[1]}, but {key} in {calibration.path} has its centre at {centre[0]:.0f}, "
            f"{centre[1]:.0f}. Use the pictures at their own size, and shrink them with --downscale-factor."
        )
    return size


def _sweeps(root: Path, calibration: Calibration, poses: dict[int, np.ndarray], times: dict[int, float]) -> list[Sweep]:
    if not (root / LIDAR).is_dir():
        return []
    if "Tr" not in calibration:
        say(f"The lidar is left out: {calibration.path} has no Tr. The one in the calibration's own download has.")
        return []
    with reading(calibration.path, UNCHANGED):
        mount = kitti_files.rigid_pose(calibration.matrix("Tr", 3, 4))
    return kitti_files.sweeps_in(root / LIDAR, {number: pose @ mount for number, pose in poses.items()}, times)


def read(root: Path) -> Scene:
    photographs = kitti_files.photographs_in({camera: root / f"image_{camera}" for camera in CAMERAS})
    if not (root / CALIBRATION).is_file():
        raise HgsError(f"{root / CALIBRATION} is missing. Download the calibration files, and unpack them here too.")
    calibration, poses = Calibration(root / CALIBRATION), _poses(root)
    last_frame = min(len(poses) - 1, max(max(files) for files in photographs.values()))
    times, by_camera = _times(root, last_frame), {}
    for camera, files in photographs.items():
        lens_size = _size_of(next(iter(files.values())), calibration, f"P{camera}")
        by_camera[camera] = kitti_files.camera_frames(
            f"image_{camera}", files, calibration, f"P{camera}", lens_size, poses, times
        )
    train, spare = kitti_files.colour_and_spare(by_camera, root)
    return Scene(root, NAME, train, [], spare, metres_per_unit=1.0, sweeps=_sweeps(root, calibration, poses, times))
