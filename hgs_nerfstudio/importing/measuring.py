"""From a path in no particular unit to a transforms.json in metres, with z up and the frames evenly spaced."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgs_nerfstudio.geometry.camera import flip_axes
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.geometry.track import turn_degrees
from hgs_nerfstudio.geometry.vehicle import level_axes
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.importing import scale
from hgs_nerfstudio.importing.keyframes import Keyframes
from hgs_nerfstudio.importing.lanes import lane_width
from hgs_nerfstudio.importing.path import Fit
from hgs_nerfstudio.importing.steps import Steps
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.transforms_lens import lens_of
from hgs_nerfstudio.scene.options import VideoOptions
from hgs_nerfstudio.scene.rigs import with_vehicles
from hgs_nerfstudio.scene.road_plane import RoadPlane, find_road_plane

# A frame is kept once the camera has moved this many metres, or turned this many degrees, unless that leaves too few.
MIN_METRES, MIN_DEGREES, MIN_FRAMES = 0.9, 3.0, 24
# From a vehicle's axes (right, down, ahead) to the scene's (ahead, left, up).
TO_SCENE_AXES = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
NO_SCALE = (
    "Nothing on the road can be followed, so the scene has no scale, and neither --camera-height nor --lane-width can "
    "give it one. Training estimates it, or takes street-data --metres-per-unit."
)


def image_path(number: int) -> str:
    return f"images/{number:07d}.jpg"


def _spaced(frames: Sequence[Frame]) -> list[Frame]:
    least = min(MIN_METRES, np.ptp([frame.vehicle.travelled for frame in frames]) / MIN_FRAMES)
    kept = [frames[0]]
    for frame in frames[1:]:
        last, camera = kept[-1].camera, frame.camera
        if (
            np.linalg.norm(camera.position - last.position) >= least
            or turn_degrees(last.rotation, camera.rotation) >= MIN_DEGREES
        ):
            kept.append(frame)
    return kept


def _to_scene(frames: Sequence[Frame], plane: RoadPlane, metres_per_unit: float) -> Similarity:
    """The origin is on the road under the first camera, and x leads on from there."""
    first, downs = frames[0].vehicle, [plane.down(frame.vehicle.pose[:3, :3]) for frame in frames]
    down = np.mean(downs, axis=0) / np.linalg.norm(np.mean(downs, axis=0))
    axes = level_axes(first.heading - (first.heading @ down) * down, -down)
    return Similarity(TO_SCENE_AXES @ axes.T, first.position + plane.height * downs[0], metres_per_unit)


def describe_drive(keyframes: Keyframes, fit: Fit, options: VideoOptions, folder: Path, lens_note: str) -> dict:
    """The keyframes' pictures are in `folder`."""
    names = list(map(image_path, keyframes.numbers))
    with images.opened(folder / names[0]) as image:
        description = dict[str, object](fit.optics.resized(image.size).as_transforms())
        lens = lens_of({}, description, image.size)

    def frames_along(steps: Steps) -> list[Frame]:
        rows = zip(names, keyframes.times, *steps.poses(), strict=True)
        frames = [
            Frame(name, lens.pinhole(pose_from(*pose)), lens, folder / name, timestamp=time)
            for name, time, *pose in rows
        ]
        return with_vehicles(frames, None)

    frames = frames_along(fit.steps)
    plane, scale_note = find_road_plane([frames]), NO_SCALE
    if plane is None:
        change = _to_scene(frames, RoadPlane(0), 1)
    else:
        frames = frames_along(fit.steps._replace(shifts=fit.steps.shifts / scale.drift(frames, plane)[:, None]))
        height, scale_note = scale.camera_height(lane_width(frames, plane), options)
        change, description["metres_per_unit"] = _to_scene(frames, plane, height / plane.height), 1.0
    entries = [
        {
            "file_path": frame.name,
            "timestamp": frame.timestamp,
            "transform_matrix": flip_axes(frame.camera.pose).tolist(),
        }
        for frame in _spaced([frame.transformed(change) for frame in frames])
    ]
    return description | {"assumptions": [lens_note, scale_note], "frames": entries}
