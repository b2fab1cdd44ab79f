"""Camera paths for ns-render and the viewer. They live in nerfstudio's frame, and have a field of view for a lens."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgs_nerfstudio.geometry.camera import FLIP_YZ, Camera
from hgs_nerfstudio.runtime import storage


def write_camera_path(path: Path, cameras: Sequence[Camera], fps: int) -> None:
    def lens(camera: Camera) -> dict[str, float]:
        return {"fov": np.degrees(camera.vertical_fov), "aspect": camera.width / camera.height}

    matrices = [(camera.pose * FLIP_YZ).ravel().tolist() for camera in cameras]
    pairs, timing = list(zip(matrices, cameras, strict=True)), {"override_transition_enabled": False}
    description = {
        "camera_type": "perspective",
        "render_width": cameras[0].width,
        "render_height": cameras[0].height,
        "fps": fps,
        "seconds": len(cameras) / fps,
        "default_fov": lens(cameras[0])["fov"],
        "default_transition_sec": 1 / fps,
        "is_cycle": False,
        "smoothness_value": 0.0,
        "keyframes": [{"matrix": matrix} | lens(camera) | timing for matrix, camera in pairs],
        "camera_path": [{"camera_to_world": matrix} | lens(camera) for matrix, camera in pairs],
    }
    storage.write_text(path, json.dumps(description))
