"""Which of a vehicle's cameras took each frame, where the scene does not say or says it loosely.

Names and order suggest ways to deal the frames out, and the poses decide: one camera moves smoothly.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hgs_nerfstudio.geometry.track import Track
from hgs_nerfstudio.scene.frame import Frame, by_time, cameras_of
from hgs_nerfstudio.scene.names import words_and_numbers
from hgs_nerfstudio.scene.pose_faults import is_wild

MAX_SENSORS = 16
# In metres: cameras that stand further apart are not on one vehicle.
MAX_RIG_SIZE = 6.0
# In degrees from one frame to the next: a step that turns or swerves by more is rough.
MAX_TURN, MAX_SWERVE = 25.0, 40.0
# A way of dealing the frames out is rejected if more than this share of its steps are rough.
MAX_ROUGH_SHARE = 0.2
MIN_ROUGH_SHARE_IN_TURN = 0.6
# A rough step this many times as long as usual may be the return to the start, for the next camera's frames.
RETURN_RATIO = 2.5
MIN_SERIES = 3
# A camera's number may be among the first or the last few in a name.
NUMBER_PLACES = (-1, -2, -3, 0, 1, 2)
Dealing = list[str]
"""A sensor's name for each frame."""


def _is_rough(track: Track) -> np.ndarray:
    return (track.turns > MAX_TURN) | (track.swerves() > MAX_SWERVE)


def _rough_steps(series: Sequence[Frame]) -> int:
    """Leaving out wild poses, which say nothing of whose they are."""
    cameras = cameras_of(series)
    tame = [camera for camera, wild in zip(cameras, is_wild(Track(cameras)), strict=True) if not wild]
    return int(_is_rough(Track(tame)).sum())


def _grouped(frames: Sequence[Frame], keys: Sequence[str]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame, key in zip(frames, keys, strict=True):
        groups[key].append(frame)
    return list(groups.values())


def _cost(frames: Sequence[Frame], dealing: Dealing) -> float:
    """One for each sensor and each rough step; infinite if these are not cameras on a vehicle."""
    sensors = len(set(dealing))
    if sensors > min(MAX_SENSORS, max(1, len(frames) // 2)):
        return np.inf
    rough = sum(map(_rough_steps, _grouped(frames, dealing)))
    return sensors + rough if rough <= MAX_ROUGH_SHARE * (len(frames) - sensors) else np.inf


def _name_without_counters(frame: Frame, kept: int | None) -> str:
    """The name's words, and the number at place `kept` among its numbers: cam0/12 gives cam0 for place 0."""
    parts = words_and_numbers(frame.stem)
    places = range(1, len(parts), 2)
    kept_place = places[kept] if kept is not None and -len(places) <= kept < len(places) else None
    text = "".join(part for place, part in enumerate(parts) if place % 2 == 0 or place == kept_place)
    name = re.sub(r"[\W_]+", "_", text).strip("_")
    return f"sensor_{name}" if name.isdecimal() else name


def _dealings(frames: Sequence[Frame]) -> Iterator[Dealing]:
    """By name; each camera's frames in one block; and the cameras in turn."""
    for kept in (None, *NUMBER_PLACES):
        yield [_name_without_counters(frame, kept) for frame in frames]
    track = Track(cameras_of(frames))
    is_return = _is_rough(track) & (track.lengths > RETURN_RATIO * track.usual_lengths)
    blocks = np.concatenate([[0], is_return.cumsum()])
    if np.bincount(blocks).min() >= MIN_SERIES:
        yield [f"sensor_{block}" for block in blocks]
    # Every few frames of one noisy camera also run smoothly, but then most of its own steps do too.
    if _is_rough(track).mean() < MIN_ROUGH_SHARE_IN_TURN:
        return
    for count in range(2, min(MAX_SENSORS, len(frames) // MIN_SERIES) + 1):
        yield [f"sensor_{index % count}" for index in range(len(frames))]


def _is_one_instant(frames: Sequence[Frame], metres_per_unit: float | None) -> bool:
    if metres_per_unit is None or len(frames) > MAX_SENSORS:
        return False
    return Track(cameras_of(frames)).extent() * metres_per_unit < MAX_RIG_SIZE


def _deal(frames: Sequence[Frame], label: str, metres_per_unit: float | None) -> Dealing:
    as_one = [label] * len(frames)
    cost_as_one = _cost(frames, as_one)
    if cost_as_one == 1:
        return as_one
    costed = [(_cost(frames, dealing), dealing) for dealing in _dealings(frames) if len(set(dealing)) > 1]
    cost, best = min(costed, key=lambda pair: pair[0], default=(np.inf, as_one))
    if cost <= cost_as_one and cost < np.inf:
        return [f"{label}_{name}" if label else name for name in best]
    if cost_as_one == np.inf and _is_one_instant(frames, metres_per_unit):
        is_labelled = len({frame.label for frame in frames}) == len(frames)
        return [frame.label if is_labelled else frame.stem for frame in frames]
    return as_one


def with_sensors(frames: Sequence[Frame], metres_per_unit: float | None) -> list[Frame]:
    """A frame keeps the sensor that its layout names. The others get theirs from labels, names and poses."""
    sensors: dict[str, str] = {}
    unnamed = [frame for frame in frames if not frame.sensor]
    for traversal in _grouped(unnamed, [frame.traversal for frame in unnamed]):
        labels = [frame.label for frame in traversal]
        # COLMAP often gives each image a camera of its own.
        if len(set(labels)) > max(1, len(traversal) // 2):
            labels = [""] * len(traversal)
        for label, group in zip(dict.fromkeys(labels), _grouped(traversal, labels), strict=True):
            ordered = by_time(group)
            sensors.update(zip((frame.name for frame in ordered), _deal(ordered, label, metres_per_unit), strict=True))
    return [replace(frame, sensor=sensors.get(frame.name, frame.sensor)) for frame in frames]
