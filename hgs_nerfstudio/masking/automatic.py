"""The masks that a scene gets when it has none. They are kept in the cache, frame by frame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.masking.bodies import refined
from hgs_nerfstudio.masking.boxes import moving_box_mask
from hgs_nerfstudio.masking.moving import MotionFinder
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.scene.frame import Frame, Mask, series_of
from hgs_nerfstudio.scene.generated_masks import FOLDER, MOTION_SUFFIX, name_for
from hgs_nerfstudio.scene.road_plane import find_road_plane
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.tracklets import motion_facts

# Raise it when a change to masking changes its results.
ALGORITHM_VERSION = 2


def _paths(frames: Sequence[Frame], scene: Scene) -> dict[str, Path]:
    """By the frames' names. A mask depends on the whole drive."""
    names = [name_for(frame.path) for frame in frames]
    facts = [(frame.lens, frame.turns, frame.sensor, frame.timestamp, frame.camera.pose.tolist()) for frame in frames]
    key = storage.digest(ALGORITHM_VERSION, names, facts, scene.metres_per_unit, motion_facts(scene.tracks))
    folder = storage.cache_folder() / "motion" / key / FOLDER
    return {frame.name: folder / f"{name}{MOTION_SUFFIX}" for frame, name in zip(frames, names, strict=True)}


def _found(drive: Sequence[Frame], wanted: set[str], scene: Scene) -> Iterator[tuple[Frame, np.ndarray]]:
    """For the frames of one traversal that are wanted by name: what to hide in each one's pinhole."""
    cameras = list(series_of(drive).values())
    plane = find_road_plane(cameras)
    if plane is None:
        say(f"No road can be followed from {drive[0].name} on, so traffic that keeps pace there is not masked.")
    for series in cameras:
        finder = MotionFinder(series, plane, scene.metres_per_unit)
        for index, frame in enumerate(series):
            if frame.name in wanted:
                boxes = moving_box_mask(scene.tracks, frame.camera.resized(*finder.size), frame.timestamp)
                yield frame, finder.fixed | refined(finder.moving(index), boxes)


def _whole(frames: Sequence[Frame]) -> list[Frame]:
    return [replace(frame.whole(), mask=None) for frame in frames]


def fixture_mask(series: Sequence[Frame]) -> np.ndarray:
    """What is fixed to the camera that took these frames, as its lens saw it."""
    return series[0].as_photographed(MotionFinder(_whole(series), None, None).fixed)


def motion_masks(frames: Sequence[Frame], scene: Scene) -> list[Mask]:
    """One for each of these frames of the scene, from them alone, whatever size they have been shrunk to."""
    whole = _whole(frames)
    paths = _paths(whole, scene)
    wanted = {name for name, path in paths.items() if not path.is_file()}
    if 0 < len(wanted) < len(paths):
        say(f"{len(paths) - len(wanted)} of {len(paths)} frames are masked already; continuing with the rest.")
    traversals = dict.fromkeys(frame.traversal for frame in whole if frame.name in wanted)
    drives = ([frame for frame in whole if frame.traversal == traversal] for traversal in traversals)
    found = (pair for drive in drives for pair in _found(drive, wanted, scene))
    for frame, hidden in progress(found, "Finding what moves", len(wanted)) if wanted else ():
        images.write_image(paths[frame.name], frame.as_photographed(hidden))
    return [Mask(paths[frame.name], bright_hides=True) for frame in frames]


def with_masks(scene: Scene) -> Scene:
    """If no training frame has a mask, each gets one."""
    if any(frame.mask for frame in scene.train):
        return scene
    masks = motion_masks(scene.train, scene)
    return scene.updated(replace(frame, mask=mask) for frame, mask in zip(scene.train, masks, strict=True))
