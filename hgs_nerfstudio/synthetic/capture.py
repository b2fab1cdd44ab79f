"""Driving through a generated street, and writing what the cameras saw as a scene."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.config import CaptureConfig, Route
from hgs_nerfstudio.synthetic.sensor import Sensor
from hgs_nerfstudio.synthetic.street import SAMPLES, SyntheticStreet
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, Terrain, place

STEP, CAMERA_HEIGHT, CAMERA_PITCH, FOCAL_LENGTH = 1.2, 1.7, 5.0, 0.7
EUVS_FRAME = Similarity(Rotation.from_rotvec([1.9, -0.4, 0.6]).as_matrix(), np.array([11.0, -4, 3]), 1 / 7)


class Shot(NamedTuple):
    traversal: int
    channel: int
    number: int
    camera: Camera
    along: float
    left: float


def build_street(config: CaptureConfig) -> SyntheticStreet:
    length = STEP * config.frames
    crossing = 0.75 * length if "crossing" in config.routes else 1e6
    terrain = Terrain(float(config.curve), float(config.climb), float(config.camber), crossing, config.ground)
    return SyntheticStreet(terrain, config.seed, length)


def _on_route(route: Route, metres: float, length: float, crossing: float) -> tuple[float, float]:
    if route == "crossing":
        return crossing + 1.5, (metres / length - 0.8) * min(length, 20)
    if route == "opposite":
        return length + 10 - metres, -LANE_WIDTH
    return metres, LANE_WIDTH * {"left": 1, "middle": 0, "right": -1}[route]


def shots(config: CaptureConfig, terrain: Terrain) -> Iterator[Shot]:
    focal, length = FOCAL_LENGTH * config.width, STEP * config.frames
    lens = Camera(np.eye(4), focal, focal, config.width / 2, config.height / 2, config.width, config.height)
    for traversal, route in enumerate(config.routes):
        for index in range(config.frames):
            here, ahead = (
                _on_route(route, STEP * (index + 0.37 * traversal) + d, length, terrain.crossing) for d in (0, 1)
            )
            position = place(terrain, *here, CAMERA_HEIGHT)
            forward = unit(place(terrain, *ahead, CAMERA_HEIGHT) - position)
            right = unit(np.cross(forward, [0, 0, 1]))
            vehicle = np.stack([right, np.cross(forward, right), forward], axis=1)
            for channel, yaw in enumerate(config.camera_yaws):
                mount = Rotation.from_euler("YX", [yaw, -CAMERA_PITCH], degrees=True).as_matrix()
                pose = pose_from(vehicle @ mount, position + 0.5 * np.sin(np.radians(yaw)) * right)
                yield Shot(traversal, channel, index, lens.at(pose), *here)


def _photograph(
    street: SyntheticStreet, shot: Shot, sensor: Sensor, config: CaptureConfig
) -> tuple[np.ndarray, np.ndarray]:
    """The 8-bit picture, and where traffic is in it."""
    drive = np.random.default_rng([config.seed, shot.traversal])
    instant = np.random.default_rng([config.seed, shot.traversal, shot.channel, shot.number])
    # The later traversals are the truth that renders are held to, so they share only the first one's sensor.
    solids, flaws = street.solids.copy(), config.flaws if shot.traversal == 0 else 0.0
    is_leafy = solids[:, furniture.MATERIAL, None] == furniture.FOLIAGE
    solids[:, :3] += is_leafy * flaws * 0.03 * np.sin(drive.uniform(0, 7, (len(solids), 3)) + 0.4 * shot.number)
    # Poses drift slowly, and jitter a little.
    drift = drive.normal(size=6) * np.sin(drive.uniform(0, 7, 6) + 0.07 * shot.number) + 0.4 * instant.normal(size=6)
    turn = Rotation.from_rotvec(flaws * 7e-4 * drift[:3]).as_matrix()
    camera = shot.camera.at(pose_from(turn @ shot.camera.rotation, shot.camera.position + flaws * 0.015 * drift[3:]))
    cars = furniture.traffic(street.terrain, int(drive.integers(2**31)), shot.along, shot.left)
    rgb, _, moving = street.sample(camera, np.vstack([solids, cars]))
    light = drive.normal(0, 0.02) + drive.normal(0, 0.006, 3) + 0.03 * np.sin(drive.uniform(0, 7) + 0.1 * shot.number)
    rgb = sensor.record(rgb * np.exp(flaws * light + 0.2 * np.sin(2.0 * shot.channel), dtype=np.float32), instant)
    moving = images.resize(moving.astype(np.float32), camera.size)
    return images.resize(rgb, camera.size), cv2.dilate(moving, np.ones((3, 3))) > 0


def _write_model(folder: Path, cameras: dict[str, Camera]) -> None:
    lens, lines = next(iter(cameras.values())), []
    for number, (name, camera) in enumerate(cameras.items(), 1):
        quaternion, shift = quaternions.from_matrix(camera.rotation.T), -camera.rotation.T @ camera.position
        lines.append(" ".join(map(str, (number, *quaternion, *shift, 1, name))) + "\n\n")
    folder.mkdir(parents=True)
    (folder / "cameras.txt").write_text(
        f"1 PINHOLE {lens.width} {lens.height} {lens.fx} {lens.fy} {lens.cx} {lens.cy}\n"
    )
    (folder / "images.txt").write_text("".join(lines))


def ensure_capture(config: CaptureConfig, folder: Path) -> None:
    """Write a scene, unless the folder holds this very one. The first traversal trains."""
    recipe, description = folder / "generated.json", json.dumps(asdict(config))
    if recipe.is_file() and recipe.read_text() == description:
        return
    if folder.exists():
        raise HgsError(f"{folder} exists, and is not a street generated with these options. Choose another --output.")
    images.check_size((config.width, config.height), "A generated frame")
    street, is_euvs = build_street(config), config.layout == "euvs"
    models: dict[Path, dict[str, Camera]] = {}
    sensors = [
        Sensor(config.seed, config.flaws, SAMPLES * config.width, SAMPLES * config.height) for _ in config.camera_yaws
    ]
    with storage.atomic(folder) as draft:
        for shot in progress(list(shots(config, street.terrain)), "Generating a street"):
            rgb, moving = _photograph(street, shot, sensors[shot.channel], config)
            if is_euvs:
                root, name = draft, f"trav_{shot.traversal}_channel_{shot.channel + 1}_img_{shot.number:03d}.jpg"
                camera, masks, mask = EUVS_FRAME.camera(shot.camera), "dynamic_masks", ~moving
            else:
                microseconds = 10**15 + 10**9 * shot.traversal + 10**5 * shot.number
                root, name = draft / f"clip_{shot.traversal}", f"{microseconds}/CAMERA_{shot.channel or 'FRONT'}.jpg"
                camera, masks, mask = shot.camera, "foreground_labels", moving
            models.setdefault(root, {})[name] = camera
            for path, pixels in ((root / "images" / name, rgb), ((root / masks / name).with_suffix(".png"), mask)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(images.encoded(pixels, path.suffix, quality=97, subsampling=0))
        (draft / recipe.name).write_text(description)
        for root, cameras in models.items():
            _write_model(root / "sparse/0", cameras)
        # One traversal has no targets, and makes a plain COLMAP project.
        for split, trains in (("train", True), ("test", False)) if is_euvs and len(config.routes) > 1 else ():
            names = [name for name in models[draft] if name.startswith("trav_0_") == trains]
            (draft / f"{split}_set.txt").write_text("".join(f"{name}\n" for name in names))
