"""The pictures of a video or of a folder of frames, upright and in order."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import av
import numpy as np
from PIL import ImageOps

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.clocks import FRAME_INTERVAL, times_by_name
from hgs_nerfstudio.scene.names import natural_order

MAX_SECONDS, MAX_FOLDER_FRAMES = 300, 9000
# A video is cut off if its pictures end this many seconds before its header says that they do.
MAX_SHORTFALL = 0.5
# Some containers seek to the key frame after a time, so seeking aims this many seconds early.
SEEK_MARGIN = 5
REMEDY = "It is damaged, cut off or no video. Copy it from the camera again."
# A playlist could name other files, or addresses.
NO_OTHER_SOURCES = {"protocol_whitelist": "none"}


class Picture(NamedTuple):
    number: int
    """Tells it from the others, and rises."""
    seconds: float
    """From the footage's start."""
    rgb: np.ndarray


class Footage(Protocol):
    path: Path
    count: int | None
    """About how many pictures there are to be read."""

    def pictures(self) -> Iterator[Picture]: ...

    def digest(self) -> str: ...

    def moment(self, number: int, seconds: float) -> str:
        """Where a user would look for that picture."""


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise HgsError(f"{path} runs past the limit of {MAX_SECONDS} s. Choose a part of it with --start and --end.")


def _upright(frame: av.VideoFrame, pixel_shape: float) -> np.ndarray:
    rgb = frame.to_ndarray(format="rgb24")
    # An interlaced frame's two fields are of different instants.
    rgb = images.resize(rgb[::2] if frame.interlaced_frame else rgb, (round(frame.width * pixel_shape), frame.height))
    return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))


class Video:
    def __init__(self, path: Path, start: float, end: float) -> None:
        self.path, self._start, self._end = path, start, end
        with self._opened() as (container, stream):
            images.check_size((stream.width, stream.height), path)
            self._origin = float((stream.start_time or 0) * stream.time_base)
            self._length = _stated_length(container, stream)
            seconds = None if self._length is None else min(self._length, end) - start
            self.count = round(seconds * stream.average_rate) if seconds and stream.average_rate else None
        if seconds is not None and seconds <= 0:
            raise HgsError(f"--start is {start:g} s, and {path} is only {self._length:.1f} s long.")
        _check_length(path, seconds or 0)

    @contextmanager
    def _opened(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        with (
            reading(self.path, REMEDY, av.FFmpegError),
            self.path.open("rb") as file,
            av.open(file, "r", container_options=NO_OTHER_SOURCES) as container,
        ):
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise ValueError("it holds no pictures")
            yield container, stream

    def _damaged(self, seconds: float) -> HgsError:
        return HgsError(
            f"{self.path} is damaged or cut off after {seconds:.2f} s. Copy it from the camera again, or keep to the "
            f"whole part with --end {math.floor(10 * seconds) / 10:g}."
        )

    def pictures(self) -> Iterator[Picture]:
        seconds = shown_until = 0.0
        with self._opened() as (container, stream):
            # Decoders paint over damage unless told not to.
            stream.codec_context.options = {"err_detect": "explode"}
            if self._start > SEEK_MARGIN and self._length is not None:
                container.seek(int((self._origin + self._start - SEEK_MARGIN) / stream.time_base), stream=stream)
            rate = float(stream.guessed_rate or 1 / FRAME_INTERVAL)
            try:
                for index, frame in enumerate(container.decode(stream)):
                    if frame.is_corrupt and seconds >= self._start:
                        raise self._damaged(seconds)
                    # A bare stream has no clock but its rate.
                    seconds = index / rate if frame.time is None else frame.time - self._origin
                    shown_until = seconds + float((frame.duration or 0) * stream.time_base)
                    if seconds > self._end:
                        return
                    _check_length(self.path, seconds - self._start)
                    if seconds >= self._start:
                        rgb = _upright(frame, float(stream.sample_aspect_ratio or 1))
                        yield Picture(round(1000 * seconds), seconds, rgb)
            except av.FFmpegError:
                if shown_until < self._end:
                    raise self._damaged(seconds) from None
        if self._length is not None and shown_until < min(self._length - MAX_SHORTFALL, self._end):
            raise self._damaged(seconds)

    def digest(self) -> str:
        return storage.file_digest(self.path)

    def moment(self, number: int, seconds: float) -> str:
        return f"{seconds:.2f} s"


def _stated_length(container: av.container.InputContainer, stream: av.VideoStream) -> float | None:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska keeps it in a tag, as hours, minutes and seconds. The container's own may be that of a longer sound.
    if tag := stream.metadata.get("DURATION"):
        ends = sum(float(part) * 60**place for place, part in enumerate(reversed(tag.split(":"))))
        return ends - float((stream.start_time or 0) * stream.time_base)
    return container.duration / av.time_base if container.duration and len(container.streams) == 1 else None


class FrameFolder:
    def __init__(self, path: Path, files: list[Path], start: float, end: float) -> None:
        self.path, self._files = path, sorted(files, key=lambda file: natural_order(file.name))
        times = times_by_name([file.stem for file in self._files])
        self._times = times - times[0]
        self._wanted = np.flatnonzero((self._times >= start) & (self._times <= end)).tolist()
        self.count: int | None = len(self._wanted)
        if len(self._wanted) > MAX_FOLDER_FRAMES:
            raise HgsError(
                f"{path} is past the limit of {MAX_FOLDER_FRAMES:,} frames. Choose a part with --start and --end."
            )

    def pictures(self) -> Iterator[Picture]:
        for number in self._wanted:
            with images.opened(self._files[number]) as image:
                rgb = np.ascontiguousarray(images.to_pixels(ImageOps.exif_transpose(image))[..., :3])
            yield Picture(number, float(self._times[number]), rgb)

    def digest(self) -> str:
        return storage.digest(storage.files_digest(self._files), self._times.tolist())

    def moment(self, number: int, seconds: float) -> str:
        return f"{self._files[number].name} ({seconds:.2f} s)"
