"""Tracks without labels: from the masks, the corners in them, and the ground."""

from collections.abc import Iterator, Sequence
from itertools import compress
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
from hgs_nerfstudio.traffic.trail import MIN_SPOTS, Trail, first_guess, joined, trails_of

# A trail is a track if it lasts this many seconds, and has this many spots in a frame on average.
MIN_SECONDS, USUAL_SPOTS = 0.8, 5
# It is too poor if its spots miss by more radians, if it is further in metres, or if it is faster in metres a second.
MAX_ERROR, MAX_DISTANCE, MAX_SPEED = 2.5e-3, 60.0, 70.0
# So it is if its outline misses by more radians, as that of two vehicles would.
MAX_OUTLINE_ERROR = 0.01
# It is a part of a better one if this share of its spots lie on that, whose box is larger by this share of its height.
PART_SHARE, PART_MARGIN = 0.6, 0.2
# Two are the same if their middles are usually within this share of the longer one's length.
SAME_PLACE = 0.5
# In seconds: one trail may continue another from within the first of its end, and is judged over the second.
HANDOVER, MEETING = 1.0, 0.25


class Followed(NamedTuple):
    trail: Trail
    spots: dict[Frame, spots.Spots]
    """All of its camera's, moving or not."""


class Found(NamedTuple):
    followed: Followed
    candidate: Candidate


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


def _share_on(trail: Trail, candidate: Candidate, is_counted: np.ndarray) -> float:
    """Of its spots in the counted frames: those that lie on the candidate, which coasts on past its ends."""
    on_it = 0
    for index in np.flatnonzero(is_counted):
        frame, pixels = trail.frames[index], trail.spots[index].pixels
        box = Box(candidate.trajectory.pose_at(frame.time or 0), candidate.size).with_margin(PART_MARGIN)
        on_it += window.contains(pixels).sum() if (window := box.window(frame.camera)) else 0
    return on_it / max(1, sum(len(own.numbers) for own in compress(trail.spots, is_counted)))


def _is_part_of(trail: Trail, candidate: Candidate) -> bool:
    is_shared = np.array(list(map(candidate.trajectory.covers, trail.times)))
    return _share_on(trail, candidate, is_shared) * is_shared.mean() > PART_SHARE


def _continues(trail: Trail, candidate: Candidate) -> bool:
    """Whether it begins where and when the candidate ends, or ends where that begins."""
    (first, last), times = candidate.trajectory.times[[0, -1]], trail.times
    meetings = (times[0], last, times[-1] > last), (times[-1], first, times[0] < first)
    return any(
        goes_further
        and abs(own - end) < HANDOVER
        and _share_on(trail, candidate, np.abs(times - own) < MEETING) > PART_SHARE
        for own, end, goes_further in meetings
    )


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


def _extend(found: list[Found], followed: Followed, ground: Ground) -> bool:
    """Join the trail to one that it continues, if one body fits both."""
    for index, (other, candidate) in enumerate(found):
        if other.spots is followed.spots and _continues(followed.trail, candidate):
            both = followed._replace(trail=joined(other.trail, followed.trail))
            if longer := _candidate(both, ground):
                found[index] = Found(both, longer)
                return True
    return False


def found_candidates(frames: Sequence[Frame], ground: Ground | None) -> tuple[list[Candidate], int]:
    """With the number of tracks that could not be placed. Nothing can where there is no ground."""
    if ground is None:
        return [], 0
    ground, found, poor = ground.to("cpu"), list[Found](), 0
    trails = [followed for series in series_of(frames).values() for followed in _followed(series, ground)]
    for followed in progress(sorted(trails, key=lambda own: -own.trail.weight), "Placing traffic") if trails else ():
        if any(_is_part_of(followed.trail, other.candidate) for other in found) or _extend(found, followed, ground):
            continue
        candidate = _candidate(followed, ground)
        if candidate is None:
            poor += 1
        elif not any(_is_the_same(candidate, other.candidate) for other in found):
            found.append(Found(followed, candidate))
    return sorted((own.candidate for own in found), key=lambda candidate: candidate.trajectory.times[0]), poor
