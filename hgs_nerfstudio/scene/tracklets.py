"""The objects that a dataset has labelled, each with its box over time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.poses import pose_at
from hgs_nerfstudio.geometry.world import Similarity

# Labels and GPS let a parked car wander, but slowly. An object moves if it keeps up MIN_SPEED, in metres a second, for
# WINDOW seconds or until its track ends, and covers at least this share of its own length meanwhile.
MIN_SPEED, WINDOW, MIN_LENGTHS = 0.5, 2.0, 0.25
# In metres: any label may be out by this much.
LABEL_ERROR = 0.5
# It also moves if it covers this many metres, however slowly.
SURE_TRAVEL = 3.0
# In seconds: how long before its first label and after its last an object is there, since cameras fire in turn.
LEEWAY = 0.11


class Label(NamedTuple):
    """One object at one instant, in metres."""

    id: str
    kind: str
    time: float
    box: Box


@dataclass(frozen=True, eq=False)
class Tracklet:
    id: str
    kind: str
    """Its class, as the dataset spells it."""
    size: np.ndarray
    """[3] length, width and height"""
    times: np.ndarray
    """[N] rising, on the frames' clock"""
    poses: np.ndarray
    """[N, 4, 4] as a Box has them"""
    moves: bool
    """Whether it does at any time. One that waits at a light and then drives off does."""

    def box_at(self, time: float) -> Box | None:
        """Between its labels, or None while it has none."""
        if not self.times[0] - LEEWAY <= time <= self.times[-1] + LEEWAY:
            return None
        return Box(pose_at(self.times, self.poses, time), self.size)

    def transformed(self, change: Similarity) -> "Tracklet":
        return replace(self, size=change.scale * self.size, poses=np.stack([change.pose(pose) for pose in self.poses]))


def _moves(times: np.ndarray, places: np.ndarray, length: float) -> bool:
    later = np.searchsorted(times, times + WINDOW).clip(max=len(times) - 1)
    needed = np.maximum(max(LABEL_ERROR, MIN_LENGTHS * length), MIN_SPEED * (times[later] - times))
    is_brisk = np.linalg.norm(places[later] - places, axis=1) > needed
    return bool(is_brisk.any() or np.linalg.norm(places - places[0], axis=1).max() > SURE_TRAVEL)


def _joined(labels: Sequence[Label]) -> Tracklet:
    first = labels[0]
    times, order = np.unique([label.time for label in labels], return_index=True)
    poses = np.stack([labels[index].box.pose for index in order])
    size = np.median([label.box.size for label in labels], axis=0)
    if not all(np.isfinite(values).all() for values in (times, poses, size)):
        raise ValueError(f"the boxes of {first.kind} {first.id} have numbers that are not finite")
    return Tracklet(first.id, first.kind, size, times, poses, _moves(times, poses[:, :3, 3], size[0]))


def tracklets_of(labels: Iterable[Label]) -> list[Tracklet]:
    """One for each id. The labels may come in any order."""
    by_id = defaultdict(list)
    for label in labels:
        by_id[label.id].append(label)
    return list(map(_joined, by_id.values()))


def moving_boxes(tracks: Iterable[Tracklet], time: float) -> list[Box]:
    boxes = (track.box_at(time) for track in tracks if track.moves)
    return [box for box in boxes if box is not None]


def motion_facts(tracks: Iterable[Tracklet]) -> list[tuple]:
    """For a cache's key: all that there is to know of the tracks that move."""
    return [(track.size.tolist(), track.times.tolist(), track.poses.tolist()) for track in tracks if track.moves]
