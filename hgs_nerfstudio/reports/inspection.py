"""What hgs check says of a scene. It seeds and surveys as hybrid-gs-lite does, so its figures are training's."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation.levels import LEVEL_NAMES, remoteness
from hgs_nerfstudio.geometry.world import normalising
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.reports.top_view import top_view
from hgs_nerfstudio.runtime.devices import usable_device
from hgs_nerfstudio.runtime.outputs import one_output
from hgs_nerfstudio.scene.coverage import check_training_frames
from hgs_nerfstudio.scene.frame import Frame, cameras_of, series_of
from hgs_nerfstudio.scene.pose_faults import describe_kinks, kinks
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.config import lite_seed
from hgs_nerfstudio.seeding.seed import scene_cloud
from hgs_nerfstudio.street.start import seed_in_metres
from hgs_nerfstudio.survey.courses import courses_of
from hgs_nerfstudio.survey.ground_search import describe_ground, find_ground
from hgs_nerfstudio.survey.survey import keyframes_of

# A list names at most so many kinds of frame.
MAX_LINES = 12


def _kinds(frames: Sequence[Frame]) -> Iterator[str]:
    def kind(frame: Frame) -> str:
        lens = "fisheye" if "FISHEYE" in frame.lens.model else "distorted" if frame.lens.distorts else "pinhole"
        return " ".join(filter(None, (frame.traversal, frame.sensor, "{}×{}".format(*frame.camera.size), lens)))

    return (f"  {count} of {name}" for name, count in Counter(map(kind, frames)).most_common(MAX_LINES))


def _span(values: Sequence[float], digits: int) -> str:
    least, most = (f"{value:.{digits}f}" for value in (min(values), max(values)))
    return least if least == most else f"{least} to {most}"


def _distances(scene: Scene) -> Iterator[str]:
    """A line for each camera of each traversal of the targets."""
    gaps = dict(zip(scene.targets, remoteness(scene.train, scene.targets), strict=True))
    for key, series in list(series_of(scene.targets).items())[:MAX_LINES]:
        metres, degrees, levels = zip(*(gaps[frame] for frame in series), strict=True)
        name = " ".join(filter(None, key)) or "the targets"
        yield (
            f"Distance of {name}: {LEVEL_NAMES[levels[0]]}; {len(series)} frames, {_span(metres, 1)} m aside and "
            f"{_span(degrees, 0)}° turned"
        )


def describe_scene(scene: Scene, picture: Path, overwrite: bool) -> Iterator[str]:
    outputs = one_output(picture, overwrite)
    yield f"Layout: {scene.layout}, at {scene.root}"
    for title, frames in (("Training", scene.train), ("Targets", scene.targets)):
        yield f"{title}: {len(frames)} frames, {sum(frame.path.is_file() for frame in frames)} with a photograph"
        yield from _kinds(frames)
    if found := kinks(scene.train):
        raise HgsError(describe_kinks(found))
    kept = check_training_frames(scene.train)
    masked = sum(bool(frame.mask) for frame in scene.train)
    yield f"Masks: on {masked} training frames; {1 - kept:.1%} of pixels are hidden"
    if scene.sweeps or scene.tracks:
        yield f"Lidar: {len(scene.sweeps)} sweeps, of which {len(scene.training_sweeps)} train"
        yield f"Tracks: {len(scene.tracks)}, of which {sum(track.moves for track in scene.tracks)} move"
    to_nerfstudio = normalising(cameras_of(scene.train))
    own_cloud = partial(scene_cloud, scene, to_nerfstudio)
    recording, seed = seed_in_metres(scene, to_nerfstudio, lite_seed(), usable_device(), own_cloud)
    yield f"Poses: they agree with the images, {'once adjusted' if recording.adjustment else 'as they are'}"
    yield f"Scale: {recording.from_dataset.scale:.4g} m a unit, {'given' if scene.metres_per_unit else 'estimated'}"
    keyframes = keyframes_of(recording.scene.train, seed)
    yield describe_ground(find_ground(keyframes, seed, courses_of(recording.scene.train)), keyframes)
    yield from _distances(recording.scene)
    # Painted from the ground up.
    cloud = seed.cloud.select(seed.cloud.points[:, 2].argsort())
    view = top_view(np.asarray(cloud.points), np.asarray(cloud.colours), recording.scene)
    outputs.write(picture, images.encoded(view, picture.suffix))
    yield f"Top view: {picture}"
