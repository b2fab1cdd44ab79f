"""A folder of renders. A stopped command continues, and nothing is left there that belongs to earlier pictures."""

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.video import write_video
from hgs_nerfstudio.outputs.extras import Extras
from hgs_nerfstudio.outputs.labels import describe_labels
from hgs_nerfstudio.run import Rendering, Run
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.clouds import write_ply
from hgs_nerfstudio.scene.frame import Frame, instants_of, series_of
from hgs_nerfstudio.scene.layouts import transforms
from hgs_nerfstudio.sensors.lidar import Lidar, Scan

MAP_SUFFIXES = {
    "depth": ".npy",
    "opacity": ".png",
    "confidence": ".png",
    "classes": ".png",
    "instances": ".png",
    "labels": ".json",
}


@dataclass
class _Layout:
    """Where each file goes."""

    folder: Path
    frames: Sequence[Frame]
    extras: Extras
    lidars: Mapping[str, Lidar]

    def picture(self, frame: Frame) -> Path:
        return self.folder / f"{frame.stem}.png"

    def maps(self, frame: Frame) -> dict[str, Path]:
        wanted = (kind for kind in MAP_SUFFIXES if getattr(self.extras, kind))
        return {kind: self.folder / kind / f"{frame.stem}{MAP_SUFFIXES[kind]}" for kind in wanted}

    def files_of(self, frame: Frame) -> list[Path]:
        return [self.picture(frame), *self.maps(frame).values()]

    def sweeps(self) -> dict[Path, tuple[Frame, Lidar]]:
        """Each is named as the front camera's picture of its instant."""
        lidars = self.lidars or ({"top": Lidar()} if self.extras.lidar else {})
        return {
            self.folder / "lidar" / name / f"{frame.stem}.{self.extras.lidar or 'bin'}": (frame, lidar)
            for name, lidar in lidars.items()
            for frame in instants_of(self.frames)
        }

    def videos(self) -> dict[Path, list[Path]]:
        """Each with its pictures."""
        videos: dict[Path, list[Path]] = {}
        for key, series in series_of(self.frames).items() if self.extras.video else ():
            name = re.sub(r"[^\w-]+", "_", " ".join(key)).strip("_") or "video"
            path = self.folder / f"{name}.mp4"
            videos[path.with_stem(f"{name}_{len(videos)}") if path in videos else path] = list(
                map(self.picture, series)
            )
        return videos

    @property
    def description(self) -> Path:
        return self.folder / transforms.NAME

    def plan(self, fingerprint: str) -> dict[Path, str | None]:
        plan: dict[Path, str | None] = {}
        for frame in self.frames:
            view = frame.camera.to_dict(), frame.time, frame.is_distorted and frame.lens
            plan |= dict.fromkeys(self.files_of(frame), storage.digest(fingerprint, view))
        for path, (frame, lidar) in self.sweeps().items():
            plan[path] = storage.digest(fingerprint, frame.vehicle.pose.tolist(), frame.time, repr(lidar))
        for path, pictures in self.videos().items():
            plan[path] = storage.digest([plan[picture] for picture in pictures], self.extras.fps)
        return plan | ({self.description: None} if self.extras.scene else {})


def _write_map(path: Path, kind: str, frame: Frame, rendering: Rendering) -> None:
    if kind == "depth":
        np.save(path, rendering.depth)
    elif kind == "labels":
        path.write_text(describe_labels(rendering.labels, frame.time), encoding="utf-8")
    elif kind == "classes":
        path.write_bytes(images.encoded(rendering.classes, ".png"))
    elif kind == "instances":
        path.write_bytes(images.encoded(rendering.instances.astype(np.uint16), ".png"))
    else:
        path.write_bytes(images.encoded(images.to_bytes(getattr(rendering, kind)), ".png"))


def _write_frame(layout: _Layout, outputs: Outputs, frame: Frame, rendering: Rendering) -> None:
    picture = layout.picture(frame)
    outputs.write(picture, images.encoded(images.to_bytes(rendering.rgb), ".png"))
    for kind, path in layout.maps(frame).items():
        with outputs.writing(path, describes=[picture]) as draft:
            _write_map(draft, kind, frame, rendering)


def _render_frames(run: Run, layout: _Layout, outputs: Outputs, enhance: bool) -> None:
    todo = [frame for frame in layout.frames if not all(map(outputs.is_current, layout.files_of(frame)))]
    if done := len(layout.frames) - len(todo):
        say(f"{done} of {len(layout.frames)} renders are up to date; continuing with the rest.")
    with ThreadPoolExecutor(1) as writer:
        writing: Future | None = None
        for frame in progress(todo, "Rendering"):
            rendering = run.render(frame, enhance)
            if writing is not None:
                writing.result()
            writing = writer.submit(_write_frame, layout, outputs, frame, rendering)
        if writing is not None:
            writing.result()


def _write_sweep(path: Path, scan: Scan, is_ply: bool) -> None:
    points, has_returned = scan.points(), scan.ranges > 0
    if is_ply:
        others = {"class": scan.classes, "confidence": scan.confidence}
        write_ply(
            path, {"x y z intensity": points} | {name: own[has_returned][:, None] for name, own in others.items()}
        )
    else:
        path.write_bytes(points.tobytes())


def _scan_frames(run: Run, layout: _Layout, outputs: Outputs) -> None:
    todo = [(path, *source) for path, source in layout.sweeps().items() if not outputs.is_current(path)]
    for path, frame, lidar in progress(todo, "Scanning") if todo else ():
        with outputs.writing(path, describes=[layout.picture(frame)]) as draft:
            _write_sweep(draft, run.scan(frame, lidar), path.suffix == ".ply")


def _describe(layout: _Layout, metres_per_unit: float) -> str:
    def map_paths(frame: Frame) -> dict[str, str]:
        maps = layout.maps(frame).items()
        return {f"{kind}_file_path": path.relative_to(layout.folder).as_posix() for kind, path in maps}

    pictures = [replace(frame, name=f"{frame.stem}.png") for frame in layout.frames]
    return transforms.describe(pictures, metres_per_unit, list(map(map_paths, layout.frames)))


def render_folder(
    run: Run,
    frames: Sequence[Frame],
    folder: Path,
    enhance: bool,
    extras: Extras,
    overwrite: bool = False,
    inputs: Iterable[Path] = (),
    lidars: Mapping[str, Lidar] | None = None,
) -> None:
    """`inputs` are files besides the run's that the frames came from."""
    if not frames:
        raise HgsError("The run has no targets. Render its training cameras with --split train, moved if you like.")
    layout = _Layout(folder, frames, extras, lidars or {})
    with storage.owning(folder):
        outputs = Outputs(folder, layout.plan(run.fingerprint(enhance)), overwrite, [*run.inputs, *inputs])
        if enhance:
            # Weights that cannot be had must not cost the earlier renders.
            _ = run.street.enhancer
        outputs.discard_outdated_companions()
        _render_frames(run, layout, outputs, enhance)
        _scan_frames(run, layout, outputs)
        for path, pictures in layout.videos().items():
            if not outputs.is_current(path):
                with outputs.writing(path, describes=pictures) as draft:
                    write_video(draft, map(images.read_rgb, pictures), extras.fps)
        if extras.scene:
            outputs.write(layout.description, _describe(layout, run.metres_per_unit), map(layout.picture, frames))
