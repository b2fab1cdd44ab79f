"""Tracks without labels: from the masks, the corners in them, and the ground."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.scene.frame import Frame, series_of
from hgs_nerfstudio.scene.generated_masks import MOTION_SUFFIX
from hgs_nerfstudio.traffic import spots
from hgs_nerfstudio.traffic.grouping import bodies, with_patch_mates
from hgs_nerfstudio.traffic.placing import placed
from hgs_nerfstudio.traffic.sizing import boxed
from hgs_nerfstudio.traffic.tracks import Candidate
from hgs_nerfstudio.traffic.trail import MIN_SPOTS, Trail, first_guess, trails_of

# A trail is a track if it lasts this many seconds, and has this many spots in a frame on average.
MIN_SECONDS, USUAL_SPOTS = 0.8, 5
# It is too poor if its spots miss by more radians, if it is further in metres, or if it is faster in metres a second.
MAX_ERROR, MAX_DISTANCE, MAX_SPEED = 2.5e-3, 60.0, 70.0
# So it is if its outline misses by more radians, as that of two vehicles would.
MAX_OUTLINE_ERROR = 0.01
# It is a part of a better one if this share of its spots lie on that, whose box is larger by this share of its height.
PART_SHARE, PART_MARGIN = 0.6, 0.1
# Two are the same if their middles are usually within this share of the longer one's length.
SAME_PLACE = 0.5


class Followed(NamedTuple):
    trail: Trail
    spots: dict[Frame, spots.Spots]
    """All of its camera's, moving or not."""


def _followed(series: Sequence[Frame], ground: Ground) -> Iterator[Followed]:
    masks = [frame.mask for frame in series if frame.mask]
    if not masks or len(series) < 3 or len(series) <= (lag := spots.lag_of(series)):
        return
    has_outlines, series = not masks[0].path.name.endswith(MOTION_SUFFIX), [own.whole(spots.SIDE) for own in series]
    every = spots.follow(series)
    moving, by_frame = spots.moving(series, every, ground, has_outlines), dict(zip(series, every, strict=True))
    groups = [body for body in bodies(moving, lag, series[0].camera.fx) if len(body) >= MIN_SPOTS]
    # A whole patch has more spots, so it is tried before its parts.
    wholes = [with_patch_mates(body, moving) for body in groups] if has_outlines else []
    for body in dict.fromkeys(tuple(sorted(body)) for body in (*wholes, *groups)):
        for trail in trails_of(body, series, moving, has_outlines):
            if np.ptp(trail.times) >= MIN_SECONDS and trail.weight >= USUAL_SPOTS * len(trail.frames):
                yield Followed(trail, by_frame)


def _is_part_of(trail: Trail, candidate: Candidate) -> bool:
    on_it = 0
    for frame, own, time in zip(trail.frames, trail.spots, trail.times, strict=True):
        if candidate.trajectory.covers(time):
            window = (
                Box(candidate.trajectory.pose_at(time), candidate.size).with_margin(PART_MARGIN).window(frame.camera)
            )
            on_it += window.contains(own.pixels).sum() if window else 0
    return on_it > PART_SHARE * trail.weight


def _is_the_same(candidate: Candidate, other: Candidate) -> bool:
    times = np.array([time for time in candidate.trajectory.times if other.trajectory.covers(time)])
    if 2 * len(times) < len(candidate.trajectory.times):
        return False
    gaps = np.linalg.norm(candidate.trajectory.at(times).positions - other.trajectory.at(times).positions, axis=1)
    return bool(np.median(gaps) < SAME_PLACE * max(candidate.size[0], other.size[0]))


def _candidate(followed: Followed, ground: Ground) -> Candidate | None:
    trail = followed.trail
    eyes, places = np.stack([frame.camera.position for frame in trail.frames]), first_guess(trail, ground)
    if places is None or np.linalg.norm(places - eyes, axis=1).min() > MAX_DISTANCE:
        return None
    body = placed(trail, places, ground)
    speeds = np.linalg.norm(np.diff(body.poses[:, :3, 3], axis=0), axis=1) / np.diff(trail.times)
    if body.error > MAX_ERROR or body.outline_error > MAX_OUTLINE_ERROR or speeds.max() > MAX_SPEED:
        return None
    return boxed(body, trail, [followed.spots[frame] for frame in trail.frames])


def found_candidates(frames: Sequence[Frame], ground: Ground | None) -> tuple[list[Candidate], int]:
    """With the number of tracks that could not be placed. Nothing can where there is no ground."""
    if ground is None:
        return [], 0
    ground, found, poor = ground.to("cpu"), list[Candidate](), 0
    trails = [followed for series in series_of(frames).values() for followed in _followed(series, ground)]
    for followed in progress(sorted(trails, key=lambda own: -own.trail.weight), "Placing traffic") if trails else ():
        if any(_is_part_of(followed.trail, other) for other in found):
            continue
        candidate = _candidate(followed, ground)
        if candidate is None:
            poor += 1
        elif not any(_is_the_same(candidate, other) for other in found):
            found.append(candidate)
    return sorted(found, key=lambda candidate: candidate.trajectory.times[0]), poor
