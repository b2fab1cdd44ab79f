"""A log's frames. Pictures that lie in its tables or its videos are unpacked into the cache, each as a file."""

import re
from collections.abc import Iterator
from pathlib import Path

import av
import pyarrow as pa

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.scene.files import ImageFinder
from hgs_nerfstudio.scene.frame import Frame, by_name
from hgs_nerfstudio.scene.layouts.arrow_log.lenses import lens_of
from hgs_nerfstudio.scene.layouts.arrow_log.tables import REMEDY, Log, Stream, pose_of
from hgs_nerfstudio.scene.lens import checked_lens
from hgs_nerfstudio.scene.names import MICROSECOND, clean_name

PNG_START = b"\x89PNG"


def _unpacking_folder(source: Path) -> Path:
    return storage.cache_folder() / "pictures" / storage.file_digest(source)[:32]


def _write(path: Path, content: bytes) -> None:
    with storage.atomic(path) as draft:
        draft.write_bytes(content)


def _from_table(stream: Stream, rows: list[int]) -> Iterator[Path]:
    folder, column = _unpacking_folder(stream.path), stream.column("data")
    for row in rows:
        content = column[row].as_py()
        path = folder / f"{row}{'.png' if content.startswith(PNG_START) else '.jpg'}"
        if not path.is_file():
            _write(path, content)
        yield path


def _from_video(video: Path, numbers: list[int]) -> list[Path]:
    folder = _unpacking_folder(video)
    paths = {number: folder / f"{number}.jpg" for number in numbers}
    if missing := {number for number, path in paths.items() if not path.is_file()}:
        with reading(video, REMEDY, av.FFmpegError), av.open(str(video)) as container:
            pictures = progress(container.decode(video=0), f"Unpacking {video.name}", len(numbers))
            for number, picture in enumerate(pictures):
                if number in missing:
                    _write(paths[number], images.encoded(picture.to_ndarray(format="rgb24"), ".jpg", subsampling=0))
                    missing.remove(number)
            if missing:
                raise ValueError(f"it ends before frame {min(missing)}")
    return [paths[number] for number in numbers]


def _photographs(log: Log, stream: Stream, rows: list[int]) -> list[Path]:
    column = stream.column("data")
    if pa.types.is_integer(column.type):
        return _from_video(stream.path.with_suffix(".mp4"), column.take(rows).to_pylist())
    if not stream.holds_paths:
        return list(_from_table(stream, rows))
    if log.sensor_root is None:
        raise HgsError(log.describe_missing_root(stream))
    finder = ImageFinder()
    return [finder.photo(log.sensor_root / clean_name(name)) for name in column.take(rows).to_pylist()]


def _frames(log: Log, stream: Stream) -> Iterator[Frame]:
    description = stream.description
    lens, sensor = checked_lens(lens_of(description), stream.path), re.sub(r"\W", "_", description["camera_name"])
    has_picture, stamps = stream.column("data").is_valid().to_pylist(), stream.column("timestamp_us").to_pylist()
    # A camera that is slower than the log repeats its last picture.
    rows = list({stamps[row]: row for row in range(len(stamps)) if has_picture[row]}.values())
    stated_poses = stream.column("camera_to_global_se3").to_pylist()
    for row, path in zip(rows, _photographs(log, stream, rows), strict=True):
        time, stated = stamps[row] * MICROSECOND, stated_poses[row]
        pose = pose_of(stated) if stated else log.ego_pose_at(time) @ pose_of(description["camera_to_imu_se3"])
        name, label = f"{sensor}/{stamps[row]}{path.suffix}", stream.key.removeprefix("camera.")
        yield Frame(name, lens.pinhole(pose), lens, path, sensor=sensor, label=label, timestamp=time)


def read_frames(log: Log) -> list[Frame]:
    frames: list[Frame] = []
    for stream in map(Stream, log.paths("camera")):
        with stream.reading():
            frames += _frames(log, stream)
    if not frames:
        raise HgsError(f"{log.root} has no camera.*.arrow with pictures. Convert the log again, with its cameras.")
    return by_name(frames)
