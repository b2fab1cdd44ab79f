"""Generated drives that weave in their lane, the waypoints that lead back to its middle, and their pictures."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio import Camera, Mount, Offset, Rig, Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.geometry.vehicle import Vehicle, level_axes, offset_vehicle, remounted
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts import transforms
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.synthetic.street import SyntheticStreet
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, Terrain, place

LENS, PLANNER_SIZE = Lens("PINHOLE", 192, 108, (134.0, 134.0, 96.0, 54.0)), (96, 54)
MOUNT, CAMERA_HEIGHT = Mount(pitch=-3), 1.7
# In metres and seconds: between frames, the car's speed, and the waypoints' times.
STRIDE, SPEED, HORIZONS = 1.2, 8.0, (1, 2, 3)
# The car weaves by this many metres to each side, once in about this many. A bend has at most this curvature.
WEAVE, WAVELENGTHS, SHARPEST = 0.8, (28.0, 45.0), 0.005
RIGS = {
    "seen": Offset(),
    "pitch +5°": Offset(pitch=5),
    "pitch −10°": Offset(pitch=-10),
    "height +1 m": Offset(height=1),
    "height −0.7 m": Offset(height=-0.7),
    "depth +1 m": Offset(forward=1),
    "truck": Rig.read("truck").offset,
}
# Training views are drawn evenly from these ranges.
CHANGES = {"pitch": (-10, 5), "height": (-0.7, 1), "forward": (-0.2, 1)}
SMALL_FIT = {
    "pipeline.seed.max-points": 40_000,
    "pipeline.seed.max-features": 800,
    "pipeline.model.max-gaussians": 100_000,
    "pipeline.model.num-downscales": 0,
}


class Samples(NamedTuple):
    waypoints: np.ndarray
    """[N, 3, 2] metres to the right and ahead"""
    pictures: dict[str, np.ndarray]
    """[N, V, H, W, 3] by their source"""

    @staticmethod
    def joined(parts: list["Samples"]) -> "Samples":
        pictures = {name: np.concatenate([own.pictures[name] for own in parts]) for name in parts[0].pictures}
        return Samples(np.concatenate([own.waypoints for own in parts]), pictures)


class Drive:
    def __init__(self, seed: int, frames: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        terrain = Terrain(rng.uniform(-SHARPEST, SHARPEST), rng.uniform(-0.02, 0.02), 0.015)
        self.street, lane = SyntheticStreet(terrain, seed, STRIDE * frames), LANE_WIDTH * (seed % 3 - 1)
        rate, phase = 2 * np.pi / rng.uniform(*WAVELENGTHS), rng.uniform(0, 2 * np.pi)

        def driven(along: float) -> np.ndarray:
            return place(terrain, along, lane + WEAVE * np.sin(rate * along + phase), CAMERA_HEIGHT)

        self.vehicles, waypoints = [], []
        for along in STRIDE * np.arange(frames):
            axes = level_axes(driven(along + 0.1) - driven(along), np.array([0.0, 0, 1]))
            self.vehicles.append(Vehicle(pose_from(axes, driven(along)), along))
            stretch = np.hypot(1, terrain.curve * along)
            aims = np.stack([place(terrain, along + SPEED * time / stretch, lane, CAMERA_HEIGHT) for time in HORIZONS])
            waypoints.append(((aims - driven(along)) @ axes)[:, [0, 2]])
        self.waypoints = np.array(waypoints, np.float32)

    def cameras(self, offset: Offset) -> list[Camera]:
        mounted = ((LENS.pinhole(vehicle.pose @ MOUNT.pose), vehicle) for vehicle in self.vehicles)
        return [remounted(camera, vehicle, offset_vehicle(vehicle, offset)) for camera, vehicle in mounted]

    def photographs(self, offset: Offset) -> list[np.ndarray]:
        """By the ray caster."""
        return [images.to_bytes(self.street.render(camera).rgb) for camera in self.cameras(offset)]


def _for_planner(pictures: list[np.ndarray], frames: int) -> np.ndarray:
    small = np.stack([images.resize(picture, PLANNER_SIZE) for picture in pictures])
    return small.reshape(frames, -1, *small.shape[1:])


def _write_scene(drive: Drive, photographs: list[np.ndarray], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    frames = []
    for number, (camera, picture) in enumerate(zip(drive.cameras(Offset()), photographs, strict=True)):
        frame = Frame(f"{number:03d}.png", camera, LENS, folder / f"{number:03d}.png", sensor="front")
        frame.path.write_bytes(images.encoded(picture, ".png"))
        frames.append(replace(frame, timestamp=number * STRIDE / SPEED))
    (folder / transforms.NAME).write_text(transforms.describe(frames, 1.0, [{}] * len(frames)))


def training_samples(seed: int, frames: int, views: int, steps: int, folder: Path) -> Samples:
    """A drive's own frames, and hybrid-gs's renders of each from other mounts. It is fitted to those frames alone."""
    drive = Drive(seed, frames)
    photographs, scene = drive.photographs(Offset()), folder / f"street-{seed}-{frames}"
    _write_scene(drive, photographs, scene)
    config = training.method_config("hybrid-gs-lite", SMALL_FIT | {"max-num-iterations": steps})
    run = Run(training.train(config, SceneOptions(scene, find_masks=False), folder / f"{scene.name}-{steps}-steps"))
    raw, enhanced = [], []
    for frame in run.frames("train"):
        for _ in range(views):
            offset = Offset(**{name: drive.rng.uniform(*span) for name, span in CHANGES.items()})
            view = run.render(run.moved([frame], offset)[0])
            raw.append(images.to_bytes(view.rgb_raw))
            enhanced.append(images.to_bytes(view.rgb))
    pictures = {"recorded": photographs, "splats": raw, "enhanced": enhanced}
    return Samples(drive.waypoints, {name: _for_planner(own, frames) for name, own in pictures.items()})


def held_out_samples(seed: int, frames: int, every: int) -> Samples:
    """Another street from each rig, drawn by the ray caster."""
    drive = Drive(seed, frames)
    drive.vehicles, waypoints = drive.vehicles[::every], drive.waypoints[::every]
    return Samples(
        waypoints, {name: _for_planner(drive.photographs(own), len(waypoints)) for name, own in RIGS.items()}
    )
