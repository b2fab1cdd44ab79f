"""The Python API: open a trained street once, then render any camera in the dataset's own frame."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, NamedTuple

import numpy as np

from hgs_nerfstudio.enhancer.weights import enhancer_digest, read_enhancer
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.allocator import keep_freed_memory
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.runtime.outputs import one_output
from hgs_nerfstudio.scene.frame import Frame, cameras_of, instants_of
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.sensors.camera import RigCamera
from hgs_nerfstudio.sensors.lidar import Lidar, Scan
from hgs_nerfstudio.sensors.optics import fan_of
from hgs_nerfstudio.stored.opening import open_street
from hgs_nerfstudio.stored.pack import write_pack
from hgs_nerfstudio.street.picture import picture_of, picture_through
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.clock import clock_offsets
from hgs_nerfstudio.traffic.labels import Label, labels_of
from hgs_nerfstudio.traffic.scenario import Edit, read_scenario
from hgs_nerfstudio.traffic.trajectory import FOREVER

Split = Literal["test", "val", "train"]


class Rendering(NamedTuple):
    """Arrays of float32, and what they show of the traffic."""

    rgb: np.ndarray
    """[H, W, 3] from 0 to 1, enhanced if asked"""
    rgb_raw: np.ndarray
    """[H, W, 3] the splat render"""
    depth: np.ndarray
    """[H, W] metres along the camera's axis, or a fisheye's ray; 0 for sky and where there is nothing"""
    opacity: np.ndarray
    confidence: np.ndarray
    """[H, W] from 0 to 1: how far this pixel can be trusted"""
    instances: np.ndarray
    """[H, W] int32: the number of the actor in each pixel, or 0"""
    classes: np.ndarray
    """[H, W] uint8: each pixel's PixelClass"""
    labels: list[Label]
    """In the dataset's frame."""


def _read_with_nerfstudio(manager_options: SimpleNamespace) -> Scene:
    from hgs_nerfstudio.plugin.stock_scene import read_by_stored_options

    return read_by_stored_options(manager_options)


def _time(frame: Frame | None, asked: float | None) -> float | None:
    if asked is not None and not abs(asked) < FOREVER:
        raise HgsError(f"The time is {asked}. Give seconds from the first training frame, such as a frame's `time`.")
    return frame.time if frame is not None and asked is None else asked


class Run:
    """The border between the dataset's frame and units, which users have, and the street's metres."""

    def __init__(self, config: str | Path, data: str | Path | None = None, enhancer: str | Path | None = None) -> None:
        """`config` is a run's folder, its config.yml, or a packed street.

        `data` is where its scene is now, and `enhancer` replaces its own.
        """
        keep_freed_memory()
        scene, model = None if data is None else Path(data), None if enhancer is None else str(enhancer)
        self._opened = open_street(Path(config), scene, model, best_device(), _read_with_nerfstudio)
        self.street, self.file = self._opened.street, self._opened.file
        self._to_street = self.street.recording.from_dataset
        self._to_dataset = self._to_street.inverse()
        self._scenario = ""

    @property
    def metres_per_unit(self) -> float:
        """The length of one of the dataset's units."""
        return self._to_street.scale

    @property
    def scene(self) -> Scene:
        """Every frame, with the pose that its photograph has in this street."""
        return self.street.recording.scene.transformed(self._to_dataset)

    def frames(self, split: Split = "test") -> list[Frame]:
        """The targets, which nerfstudio calls test or val, or the training frames."""
        if split not in ("test", "val", "train"):
            raise HgsError(f'There is no split {split!r}. Choose "test" for the targets, or "train".')
        scene = self.street.recording.scene
        return [frame.transformed(self._to_dataset) for frame in (scene.train if split == "train" else scene.targets)]

    def read_frames(self, path: str | Path) -> list[Frame]:
        """Every frame of a transforms.json or a scene in the dataset's frame, with its lens. Images need not exist."""
        from hgs_nerfstudio.scene.reader import read_layout

        frames = [frame.through_its_lens() for frame in read_layout(Path(path)).frames]
        offset = next(iter(clock_offsets(self.street.recording.scene.train).values()))
        # Only a timestamp that the file states says which traffic is meant.
        times = (frame.timestamp + offset for frame in frames)
        timed = (
            replace(own, time=time) if abs(time) < FOREVER else own for own, time in zip(frames, times, strict=True)
        )
        return self._with_vehicles(timed)

    def _with_vehicles(self, frames: Iterable[Frame]) -> list[Frame]:
        """Frames from elsewhere, each with its sensor, time and vehicle, and exactly its own camera."""
        from hgs_nerfstudio.scene.rigs import with_vehicles
        from hgs_nerfstudio.scene.sensors import with_sensors

        up = up_direction(cameras_of(self.frames("train")))
        return with_vehicles(with_sensors(list(frames), self.metres_per_unit), self.metres_per_unit, up)

    def moved(self, frames: Iterable[Frame], offset: Offset) -> list[Frame]:
        """The frames as another vehicle would take them. They may be the run's own, or any in its frame."""
        frames = list(frames)
        if not offset:
            return frames
        if any(math.isnan(frame.vehicle.travelled) for frame in frames):
            frames = self._with_vehicles(frames)
        return [frame.transformed(self._to_street).moved(offset).transformed(self._to_dataset) for frame in frames]

    def rigged(self, frames: Iterable[Frame], cameras: Mapping[str, RigCamera]) -> list[Frame]:
        """What these cameras take on the frames' vehicle, at each instant of its front camera."""
        instants = [frame.transformed(self._to_street) for frame in instants_of(frames)]
        taken = (camera.frame(name, instant) for name, camera in cameras.items() for instant in instants)
        return [frame.transformed(self._to_dataset) for frame in taken]

    @property
    def actors(self) -> list[Actor]:
        """Their trajectories are in the dataset's frame, and their sizes and Gaussians in metres."""
        return [replace(own, trajectory=own.trajectory.transformed(self._to_dataset)) for own in self.street.actors]

    def with_actors(self, actors: Sequence[Actor]) -> "Run":
        """They are in the street's frame."""
        run = copy.copy(self)
        run.street = copy.copy(self.street)
        run.street.actors = actors
        return run

    def with_scenario(self, scenario: str | Path | Sequence[Edit]) -> "Run":
        """The same street with other traffic, from a YAML file or a list of edits. This run stays as it is."""
        from hgs_nerfstudio.traffic.editing import Stage, edited

        edits = read_scenario(Path(scenario)) if isinstance(scenario, str | Path) else list(scenario)
        if not edits:
            return self
        sources = cache(Run)
        stage = Stage(self.street.recording.scene.train, self.street.ground)
        actors = edited(self.street.actors, edits, stage, lambda path: sources(path).street.actors)
        run = self.with_actors(actors)
        brought_in = [sources(Path(edit.source)).fingerprint(enhance=False) for edit in edits if edit.source]
        run._scenario = storage.digest(self._scenario, edits, brought_in)
        return run

    def render(self, camera: Camera | Frame, enhance: bool = True, time: float | None = None) -> Rendering:
        """With the traffic of `time`, in seconds from the first training frame, or none. A frame brings its own."""
        frame, pinhole = (camera, camera.camera) if isinstance(camera, Frame) else (None, camera)
        images.check_size(pinhole.size, "The camera")
        if fault := pinhole.fault():
            raise HgsError(f"The camera {fault}. A pose is a rigid 4×4 matrix from camera to world, row by row.")
        time, view, finish = (
            _time(frame, time),
            self._to_street.camera(pinhole),
            self.street.enhance if enhance else None,
        )
        if frame is not None and frame.is_distorted:
            picture = picture_through(self.street, fan_of(frame), view.pose, time, finish)
        else:
            picture = picture_of(self.street, view, time, finish)
        maps = picture._replace(depth=picture.surface_depth())[:-1]
        arrays = Rendering._make([*(values.cpu().numpy() for values in maps), []])
        labels = labels_of(picture.outlines, arrays.instances, time or 0)
        return arrays._replace(labels=[label.transformed(self._to_dataset) for label in labels])

    def scan(self, frame: Frame, lidar: Lidar | None = None, time: float | None = None) -> Scan:
        """A sweep from the frame's vehicle, with the traffic of its time unless another is given."""
        (placed,) = self._with_vehicles([frame]) if math.isnan(frame.vehicle.travelled) else [frame]
        scan = (lidar or Lidar()).scan(self.street, self._to_street.pose(placed.vehicle.pose), _time(frame, time))
        return scan._replace(pose=self._to_dataset.pose(scan.pose))

    def gaussians(self) -> Gaussians:
        """In the dataset's frame."""
        from hgs_nerfstudio.splats.export import transformed

        return transformed(self.street.gaussians, self._to_dataset)

    def pack(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the street as one file, which renders with its run and its scene gone."""
        path, enhancer, read_held = Path(path), self._opened.enhancer, self._opened.held_network
        outputs = one_output(path, overwrite, self.fingerprint(enhance=True), self.inputs)
        if outputs.is_current(path):
            return
        is_local = enhancer.model == "compact" or Path(enhancer.model).is_dir()
        network = (
            read_held() if read_held else read_enhancer(enhancer.model) if is_local and not enhancer.is_off else None
        )
        if network is None and not enhancer.is_off:
            say(f"The file names its enhancer, {enhancer.model}, which is downloaded wherever it renders.")
        with outputs.writing(path, is_precious=True) as draft:
            write_pack(draft, self.street, enhancer, network)

    @property
    def inputs(self) -> list[Path]:
        """The files that it was read from, and that it still reads."""
        return self._opened.inputs

    def fingerprint(self, enhance: bool) -> str:
        """Changes whenever something other than the camera could change a render."""
        if not enhance:
            return storage.digest(storage.file_digest(self.file), self.street.look, self._scenario)
        enhancer = None if self._opened.held_network else enhancer_digest(self._opened.enhancer)
        return storage.digest(storage.files_digest(self.inputs), self.street.look, self._scenario, enhancer)
