"""A folder of renders. Each PNG is stamped with what made it, so a stopped command continues, and never goes stale."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.video import write_video
from hgs_nerfstudio.outputs.extras import Extras
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.transforms import write_transforms

if TYPE_CHECKING:
    from hgs_nerfstudio.run import Rendering, Run

MAP_SUFFIXES = {"depth": ".npy", "opacity": ".png", "confidence": ".png"}


@dataclass
class _Layout:
    folder: Path
    extras: Extras

    def picture(self, frame: Frame) -> Path:
        return self.folder / f"{frame.stem}.png"

    def maps(self, frame: Frame) -> dict[str, Path]:
        wanted = (kind for kind in MAP_SUFFIXES if getattr(self.extras, kind))
        return {kind: self.folder / kind / f"{frame.stem}{MAP_SUFFIXES[kind]}" for kind in wanted}

    def videos(self, frames: Sequence[Frame]) -> dict[Path, list[Frame]]:
        series = defaultdict(list)
        for frame in frames if self.extras.video else ():
            name = re.sub(r"[^\w-]+", "_", f"{frame.traversal} {frame.sensor}").strip("_")
            series[self.folder / f"{name or 'video'}.mp4"].append(frame)
        return series

    def write(self, frame: Frame, rendering: "Rendering", stamp: str) -> None:
        # The picture comes last and vouches for the rest, so an old one must not outlast a kill between them.
        if self.maps(frame):
            with storage.writing(self.picture(frame)):
                self.picture(frame).unlink(missing_ok=True)
        for kind, path in self.maps(frame).items():
            if kind == "depth":
                with storage.atomic(path) as draft:
                    np.save(draft, rendering.depth)
            else:
                images.write_image(path, images.to_bytes(getattr(rendering, kind)), stamp)
        images.write_image(self.picture(frame), images.to_bytes(rendering.rgb), stamp)


def _refuse_foreign_files(layout: _Layout, frames: Sequence[Frame]) -> None:
    """Our own earlier output may be replaced. Anything else is the user's."""
    pictures = [path for path in map(layout.picture, frames) if path.exists()]
    foreign = [path for path in pictures if images.read_stamp(path) is None]
    if not pictures:
        beside = [*layout.videos(frames), *[layout.folder / "transforms.json"] * layout.extras.scene]
        # The first frame's maps may be left from a run that was killed before its first picture.
        foreign = [*beside, *(path for frame in frames[1:] for path in layout.maps(frame).values())]
    for path in foreign:
        storage.refuse_existing(path, overwrite=False)


def render_folder(
    run: "Run", frames: Sequence[Frame], folder: Path, enhance: bool, extras: Extras, overwrite: bool = False
) -> None:
    if not frames:
        raise HgsError("The run has no targets. Render its training cameras with --split train, moved if you like.")
    layout, fingerprint = _Layout(folder, extras), run.fingerprint(enhance)
    if not overwrite:
        _refuse_foreign_files(layout, frames)
    storage.check_writable(folder)
    storage.sweep(folder)
    todo = []
    for frame in frames:
        maps = layout.maps(frame)
        stamp = storage.digest(fingerprint, frame.camera.to_dict(), list(maps))
        if images.read_stamp(layout.picture(frame)) != stamp or not all(path.is_file() for path in maps.values()):
            todo.append((frame, stamp))
    if len(todo) < len(frames):
        say(f"{len(frames) - len(todo)} of {len(frames)} renders are up to date; continuing with the rest.")
    with ThreadPoolExecutor(1) as writer:
        writing: Future | None = None
        for frame, stamp in progress(todo, "Rendering"):
            rendering = run.render(frame.camera, enhance)
            if writing is not None:
                writing.result()
            writing = writer.submit(layout.write, frame, rendering, stamp)
        if writing is not None:
            writing.result()
    for path, series in layout.videos(frames).items():
        write_video(path, (images.read_rgb(layout.picture(frame)) for frame in series), extras.fps)
    if extras.scene:
        _describe(layout, frames, run.metres_per_unit)


def _describe(layout: _Layout, frames: Sequence[Frame], metres_per_unit: float) -> None:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    described, maps = [], []
    for frame in frames:
        # A scene without a clock gets one from the frame rate.
        time = counts[frame.traversal, frame.sensor] / layout.extras.fps if frame.timestamp is None else frame.timestamp
        counts[frame.traversal, frame.sensor] += 1
        described.append(replace(frame, name=f"{frame.stem}.png", timestamp=time))
        maps.append(
            {
                f"{kind}_file_path": path.relative_to(layout.folder).as_posix()
                for kind, path in layout.maps(frame).items()
            }
        )
    write_transforms(layout.folder / "transforms.json", described, metres_per_unit, maps)
