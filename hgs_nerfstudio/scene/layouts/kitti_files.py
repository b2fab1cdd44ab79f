"""What KITTI's raw drives and its odometry sequences share: numbered files, calibration and rectified cameras."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry.poses import nearest_rigid, pose_from
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import content_lines
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.lens import opencv_pinhole
from hgs_nerfstudio.scene.sweeps import FloatRows, Sweep

GREY_CAMERAS, COLOUR_CAMERAS = (0, 1), (2, 3)
CAMERAS = (*GREY_CAMERAS, *COLOUR_CAMERAS)
LIDAR_COLUMNS = 4
UNCHANGED = "Restore it as KITTI gives it."


def numbered_files(folder: Path, suffixes: Collection[str]) -> dict[int, Path]:
    """By their frame's number, in order. Of a picture and its converted copy, the suffix that comes first wins."""
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    found: dict[int, Path] = {}
    for suffix in suffixes:
        found = {
            int(file.stem): file for file in files if file.stem.isdecimal() and file.suffix.lower() == suffix
        } | found
    return dict(sorted(found.items()))


def photographs_in(folders: dict[int, Path]) -> dict[int, dict[int, Path]]:
    """By camera and frame, for the cameras that have any."""
    found = {camera: numbered_files(folder, images.SUFFIXES) for camera, folder in folders.items()}
    if not any(found.values()):
        raise HgsError(
            f"{folders[COLOUR_CAMERAS[0]]} holds no pictures, and nor does another camera's folder. Download the "
            "colour pictures, and unpack them there."
        )
    return {camera: files for camera, files in found.items() if files}


def numbers_in(text: str, count: int, place: str) -> np.ndarray:
    values = np.array(text.split(), float)
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(f"{place} is not {count} finite numbers")
    return values


def rigid_pose(rows: np.ndarray) -> np.ndarray:
    """From a 3×4 matrix, which KITTI rounds to seven digits."""
    return nearest_rigid(rows.reshape(3, 4))


class Calibration:
    """A file of lines such as `P2: 1 2 3`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        entries = (line.partition(":") for _, line in content_lines(path))
        self._texts = {key.strip(): text for key, _, text in entries}

    def __contains__(self, key: str) -> bool:
        return key in self._texts

    def matrix(self, key: str, *shape: int) -> np.ndarray:
        with reading(self.path, UNCHANGED):
            return numbers_in(self._texts.get(key, ""), int(np.prod(shape)), key).reshape(shape)

    def pose(self, rotation_key: str, shift_key: str | None = None) -> np.ndarray:
        shift = np.zeros(3) if shift_key is None else self.matrix(shift_key, 3)
        with reading(self.path, UNCHANGED):
            return rigid_pose(np.c_[self.matrix(rotation_key, 3, 3), shift])


def camera_frames(
    sensor: str,
    photographs: dict[int, Path],
    calibration: Calibration,
    projection_key: str,
    size: tuple[int, int],
    poses: dict[int, np.ndarray],
    times: dict[int, float],
) -> list[Frame]:
    """`poses` are those of the rectified camera 0, from whose frame the calibration's projections start."""
    projection = calibration.matrix(projection_key, 3, 4)
    lens = opencv_pinhole(projection[:, :3], size, calibration.path)
    mount = pose_from(np.eye(3), -np.linalg.solve(projection[:, :3], projection[:, 3]))
    if unposed := [path for number, path in photographs.items() if number not in poses]:
        say(f"{len(unposed)} pictures, such as {unposed[0]}, have no pose and are left out.")
    return [
        Frame(f"{sensor}/{path.name}", lens.pinhole(poses[n] @ mount), lens, path, sensor=sensor, timestamp=times[n])
        for n, path in photographs.items()
        if n in poses
    ]


def colour_and_spare(by_camera: dict[int, list[Frame]], root: Path) -> tuple[list[Frame], list[Frame]]:
    """The frames that train by default, and the rest. Grey ones train only where there are no others."""

    def of(cameras: Sequence[int]) -> list[Frame]:
        return [frame for camera in cameras for frame in by_camera.get(camera, [])]

    colour, grey = of(COLOUR_CAMERAS), of(GREY_CAMERAS)
    if not colour and not grey:
        raise HgsError(f"None of the pictures in {root} has a pose. Their names must be their frames' numbers.")
    return (colour, grey) if colour else (grey, [])


def sweeps_in(folder: Path, poses: dict[int, np.ndarray], times: dict[int, float]) -> list[Sweep]:
    """`poses` are the lidar's. It triggers the cameras as it faces ahead, so a sweep has the time of its frame."""
    files = numbered_files(folder, [".bin"]).items()
    return [Sweep(FloatRows(path, LIDAR_COLUMNS), poses[n], times[n]) for n, path in files if n in poses and n in times]
