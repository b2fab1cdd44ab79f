"""What an actor starts from: a size and a trajectory, here out of a dataset's labels and lidar."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.scene.frame import Frame, by_time
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.sweeps import nearest_in_time
from hgs_nerfstudio.scene.tracklets import Tracklet
from hgs_nerfstudio.traffic.trajectory import Trajectory

# In seconds. Labels this long before the first training frame, or after the last, are left out.
BEYOND_THE_FRAMES = 2.0
# A return is an object's if it is within this share of its height from its box, and this many metres above its floor.
MARGIN_SHARE, ABOVE_THE_ROAD = 0.05, 0.15


class Candidate(NamedTuple):
    size: np.ndarray
    trajectory: Trajectory
    kind: str | None = None
    track: str | None = None
    returns: np.ndarray = np.zeros((0, 3))
    """[N, 3] of the lidar, in the frame of its box"""


def _returns(scene: Scene, tracks: Sequence[Tracklet]) -> list[np.ndarray]:
    found = [[np.zeros((0, 3))] for _ in tracks]
    for sweep in scene.training_sweeps if tracks else ():
        points = sweep.points()
        for own, track in zip(found, tracks, strict=True):
            if box := track.box_at(sweep.timestamp):
                near = points[np.abs(points[:, 0] - box.centre[0]) < box.size.sum()]
                local = box.local(near[box.with_margin(MARGIN_SHARE).contains(near)])
                own.append(local[local[:, 2] > ABOVE_THE_ROAD - box.size[2] / 2])
    return list(map(np.concatenate, found))


def labelled_candidates(given: Scene, adjusted: Sequence[Frame], with_lidar: bool) -> Iterator[Candidate]:
    """Boxes go with the `given` poses, so each is moved as the training frame of its instant has been `adjusted`."""
    frames, tracks = by_time(given.train), [track for track in given.tracks if track.moves]
    poses, timestamps = {frame.name: frame.camera.pose for frame in adjusted}, np.array([f.timestamp for f in frames])
    moves = np.stack([poses[frame.name] @ np.linalg.inv(frame.camera.pose) for frame in frames])
    to_street_time = np.array([(frame.time or 0) - frame.timestamp for frame in frames])
    scanned = _returns(given, tracks) if with_lidar else [np.zeros((0, 3))] * len(tracks)
    for track, returns in zip(tracks, scanned, strict=True):
        nearest = nearest_in_time(timestamps, track.times)
        is_kept = np.abs(timestamps[nearest] - track.times) < BEYOND_THE_FRAMES
        if is_kept.any():
            trajectory = Trajectory(
                (track.times + to_street_time[nearest])[is_kept], (moves[nearest] @ track.poses)[is_kept]
            )
            yield Candidate(track.size, trajectory.smoothed(), track.kind, track.id, returns)
