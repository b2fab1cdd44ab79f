"""What a rig on the driven car observes."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from hgs_nerfstudio.geometry.vehicle import Vehicle, offset_vehicle, remounted
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.sensors.lidar import Lidar
from hgs_nerfstudio.sensors.rig import Rig
from hgs_nerfstudio.street.classes import PixelClass
from hgs_nerfstudio.street.street import FAR


def _classes_space(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(0, int(max(PixelClass)), shape, np.uint8)


def _camera_space(frame: Frame) -> spaces.Dict:
    shape = frame.camera.size[::-1]
    rgb, depth = spaces.Box(0, 255, (*shape, 3), np.uint8), spaces.Box(0, FAR, shape, np.float32)
    return spaces.Dict(rgb=rgb, depth=depth, classes=_classes_space(shape))


def _lidar_space(lidar: Lidar) -> spaces.Dict:
    shape = lidar.directions.shape[:2]
    ranges, intensity = (spaces.Box(0, most, shape, np.float32) for most in (lidar.range, 1))
    return spaces.Dict(ranges=ranges, intensity=intensity, classes=_classes_space(shape))


class Senses:
    def __init__(self, rig: Rig, front: Frame, enhance: bool) -> None:
        """`front` is a frame of the recording's front camera, which serves a rig that has no cameras."""
        self._rig, self._enhance = rig, enhance
        self.frames = {name: camera.frame(name, front) for name, camera in rig.cameras.items()} or {"front": front}
        cameras = {name: _camera_space(frame) for name, frame in self.frames.items()}
        self.space = spaces.Dict(cameras | {name: _lidar_space(lidar) for name, lidar in rig.lidars.items()})

    def observe(self, run: Run, pose: np.ndarray, time: float) -> tuple[dict[str, Any], dict[str, float]]:
        """From a vehicle at this pose, with the mean confidence of each camera."""
        vehicle = offset_vehicle(Vehicle(pose, 0.0), self._rig.offset)
        to_dataset, observed, confidences = run.street.recording.from_dataset.inverse(), {}, {}
        for name, mounted in self.frames.items():
            camera = remounted(mounted.camera, mounted.vehicle, vehicle)
            frame = replace(mounted, camera=camera, vehicle=vehicle, time=time).transformed(to_dataset)
            view = run.render(frame, self._enhance)
            observed[name] = {
                "rgb": images.to_bytes(view.rgb),
                "depth": view.depth.clip(max=FAR),
                "classes": view.classes,
            }
            confidences[name] = float(view.confidence.mean())
        for name, lidar in self._rig.lidars.items():
            scan = lidar.scan(run.street, vehicle.pose, time)
            observed[name] = {"ranges": scan.ranges, "intensity": scan.intensity, "classes": scan.classes}
        return observed, confidences
