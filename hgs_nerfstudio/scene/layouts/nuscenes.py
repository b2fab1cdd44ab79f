"""nuScenes, and Lyft in its format: many scenes in one set of tables, each in its map's frame."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import ImageFinder, read_json, subfolders
from hgs_nerfstudio.scene.frame import Frame, by_name
from hgs_nerfstudio.scene.lens import opencv_pinhole
from hgs_nerfstudio.scene.names import MICROSECOND, clean_name
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import FloatRows, Sweep
from hgs_nerfstudio.scene.tracklets import Label, Tracklet, tracklets_of

NAME = "nuScenes"
SCENES, RECORDS = "scene.json", "sample_data.json"
LIDAR_COLUMNS = 5
REMEDY = "Unpack the dataset's metadata again."


def _holds_tables(folder: Path) -> bool:
    return (folder / SCENES).is_file() and (folder / RECORDS).is_file()


def _versions(root: Path) -> list[Path]:
    """The folders of tables, such as v1.0-mini, with the quickest to read first."""
    folders = [root.resolve()] if _holds_tables(root) else filter(_holds_tables, subfolders(root))
    return sorted(folders, key=lambda folder: (folder / RECORDS).stat().st_size)


def recognises(root: Path) -> bool:
    return bool(_versions(root))


def _names_in(tables: Path) -> list[str]:
    with reading(tables / SCENES, REMEDY, TypeError):
        return [scene["name"] for scene in read_json(tables / SCENES, REMEDY)]


def scene_names(root: Path) -> list[str]:
    return sorted({name for tables in _versions(root) for name in _names_in(tables)})


def _pose(record: dict) -> np.ndarray:
    return pose_from(quaternions.to_matrix(record["rotation"]), np.array(record["translation"], float))


class _Drive:
    """One scene's records."""

    def __init__(self, devkit: Any, tables: Path, name: str) -> None:
        self._devkit, self._tables, self._name = devkit, tables, name
        token = next(scene["token"] for scene in devkit.scene if scene["name"] == name)
        self._samples = {sample["token"]: sample for sample in devkit.sample if sample["scene_token"] == token}

    @cached_property
    def _records(self) -> dict[str, list[dict]]:
        """By modality and in order of time: the key frames, and all that was recorded between them."""
        records = defaultdict(list)
        own = (record for record in self._devkit.sample_data if record["sample_token"] in self._samples)
        for record in sorted(own, key=lambda record: record["timestamp"]):
            records[record["sensor_modality"]].append(record)
        return records

    def _calibration(self, record: dict) -> dict:
        return self._devkit.get("calibrated_sensor", record["calibrated_sensor_token"])

    def _sensor_pose(self, record: dict) -> np.ndarray:
        return _pose(self._devkit.get("ego_pose", record["ego_pose_token"])) @ _pose(self._calibration(record))

    def _path(self, record: dict) -> Path:
        """Lyft's download calls its folders train_data, train_images and so on, where its tables say images."""
        root, name = self._tables.parent, clean_name(record["filename"])
        prefix = self._tables.name.removesuffix("data")
        is_prefixed = prefix != self._tables.name and not (root / name).parent.is_dir()
        return root / (prefix + name if is_prefixed else name)

    def frames(self) -> list[Frame]:
        finder, frames = ImageFinder(), []
        for record in self._records["camera"]:
            matrix = np.array(self._calibration(record)["camera_intrinsic"])
            size = round(record["width"]), round(record["height"])
            lens = opencv_pinhole(matrix, size, self._tables / "calibrated_sensor.json")
            frame = Frame(
                f"{record['channel']}/{PurePosixPath(clean_name(record['filename'])).name}",
                lens.pinhole(self._sensor_pose(record)),
                lens,
                finder.photo(self._path(record)),
                traversal=self._name,
                sensor=record["channel"],
                timestamp=record["timestamp"] * MICROSECOND,
            )
            frames.append(frame)
        return by_name(frames)

    def sweeps(self) -> list[Sweep]:
        return [
            Sweep(FloatRows(path, LIDAR_COLUMNS), self._sensor_pose(x), x["timestamp"] * MICROSECOND, x["channel"])
            for x in self._records["lidar"]
            if (path := self._path(x)).is_file()
        ]

    def _label(self, token: str, time: float) -> Label:
        record = self._devkit.get("sample_annotation", token)
        width, length, height = record["size"]
        box = Box(_pose(record), np.array([length, width, height]))
        return Label(record["instance_token"], record["category_name"], time, box)

    def tracks(self) -> list[Tracklet]:
        samples = self._samples.values()
        return tracklets_of(self._label(token, x["timestamp"] * MICROSECOND) for x in samples for token in x["anns"])


def _downloaded(frames: list[Frame]) -> list[Frame]:
    """The key frames are a download of their own. With no picture at all, the frames still serve as cameras."""
    present = [frame for frame in frames if frame.path.is_file()]
    if 0 < len(present) < len(frames):
        first = next(frame.path for frame in frames if not frame.path.is_file())
        say(f"{len(frames) - len(present)} of {len(frames)} pictures, such as {first}, are missing and left out.")
    return present or frames


def read(root: Path, name: str) -> Scene:
    from hgs_nerfstudio.scene.layouts.nuscenes_tables import indexed_tables

    tables = next(folder for folder in _versions(root) if name in _names_in(folder))
    with reading(tables, REMEDY, TypeError, OverflowError):
        drive = _Drive(indexed_tables(tables), tables, name)
        frames, sweeps, tracks = _downloaded(drive.frames()), drive.sweeps(), drive.tracks()
    if not frames:
        raise HgsError(f"{tables / RECORDS} has no pictures of {name}. {REMEDY}")
    return Scene(tables.parent, NAME, frames, [], metres_per_unit=1.0, sweeps=sweeps, tracks=tracks, name=name)
