"""Camera paths for ns-render and the viewer. They live in nerfstudio's frame, and have a field of view for a lens."""

import json
from collections.abc import Sequence

import numpy as np

from hgs_nerfstudio.geometry.camera import Camera, flip_axes
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.frame import Frame, series_of


def describe_camera_path(run: Run, frames: Sequence[Frame], fps: int) -> str:
    """The way of the first frame's camera, as JSON."""
    recording, series = run.street.recording, next(iter(series_of(frames).values()))
    cameras = [recording.to_nerfstudio.camera(recording.from_dataset.camera(frame.camera)) for frame in series]

    def lens(camera: Camera) -> dict[str, float]:
        return {"fov": np.degrees(camera.vertical_fov), "aspect": camera.width / camera.height}

    matrices = [flip_axes(camera.pose).ravel().tolist() for camera in cameras]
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
        "camera_path": [
            {"camera_to_world": matrix} | lens(camera) | ({} if frame.time is None else {"render_time": frame.time})
            for (matrix, camera), frame in zip(pairs, series, strict=True)
        ],
    }
    return json.dumps(description)
