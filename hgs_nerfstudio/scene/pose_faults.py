"""Poses that no vehicle could have had."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.track import Track, turn_degrees
from hgs_nerfstudio.scene.frame import Frame, cameras_of, series_of

MIN_FRAMES = 5
# A pose is wild if the way to it and back is each this many usual steps, or turns by this many degrees, while its two
# neighbours are at most this share of that apart.
WILD_STEPS, WILD_DEGREES, NEIGHBOURS_SHARE = 3.0, 30.0, 0.6
# Where more poses than this share look wild, the frames are just in no order.
MAX_WILD_SHARE = 0.2
# A path kinks where its bearing changes by this many degrees in a frame, and this many times as much as usual.
KINK_DEGREES, KINK_RATIO = 20.0, 6.0


class Kink(NamedTuple):
    frame: Frame
    degrees: float


def _tracks(frames: Sequence[Frame]) -> Iterator[tuple[list[Frame], Track]]:
    for series in series_of(frames).values():
        if len(series) >= MIN_FRAMES:
            yield series, Track(cameras_of(series))


def _is_spike(links: np.ndarray, is_large: np.ndarray, across: np.ndarray) -> np.ndarray:
    """For the inner frames: both links are large, and the one that skips the frame is much smaller."""
    return is_large[:-1] & is_large[1:] & (across < NEIGHBOURS_SHARE * np.minimum(links[:-1], links[1:]))


def is_wild(track: Track) -> np.ndarray:
    """[N] for each pose."""
    if len(track.poses) < MIN_FRAMES:
        return np.zeros(len(track.poses), bool)
    is_long = track.is_moving & (track.lengths > WILD_STEPS * track.usual_lengths)
    distances_across = np.linalg.norm(track.positions[2:] - track.positions[:-2], axis=1)
    turns_across = turn_degrees(track.rotations[:-2], track.rotations[2:])
    inner = _is_spike(track.lengths, is_long, distances_across)
    inner |= _is_spike(track.turns, track.turns > WILD_DEGREES, turns_across)
    # An end has one neighbour, so it takes more to call it wild.
    first, last = (track.is_jump[end] and track.is_moving[end] and not inner[end] for end in (0, -1))
    found = np.concatenate([[first], inner, [last]])
    return found & (found.sum() <= math.ceil(MAX_WILD_SHARE * len(found)))


def wild_frames(frames: Sequence[Frame]) -> list[Frame]:
    """Those that lie far off the path of their camera's other frames."""
    return [series[index] for series, track in _tracks(frames) for index in np.flatnonzero(is_wild(track))]


def kinks(frames: Sequence[Frame]) -> list[Kink]:
    """Where a path bends and its camera does not turn with it. No car does that, but a failed reconstruction does."""
    found = []
    for series, track in _tracks(frames):
        # Backing up reverses the bearing, and is no kink.
        degrees = np.minimum(track.swerves(), 180 - track.swerves())
        is_kink = degrees > max(KINK_DEGREES, KINK_RATIO * np.median(degrees))
        # A step that skips frames is a gap in the recording, and may lead anywhere.
        is_gap = track.lengths > WILD_STEPS * track.usual_lengths
        is_kink[1:] &= ~(is_gap[:-1] | is_gap[1:])
        found += [Kink(series[index], float(degrees[index])) for index in np.flatnonzero(is_kink)]
    return found


def describe_kinks(found: Sequence[Kink]) -> str:
    frame, degrees = max(found, key=lambda kink: kink.degrees)
    others = f", and at {len(found) - 1} more frames" if len(found) > 1 else ""
    return (
        f"The path kinks by {degrees:.0f}° at {frame.name} while its camera keeps looking the same way{others}. No "
        "vehicle moves like that, so the street will be bent there. Make the poses again, or keep to the frames on "
        "one side with --train."
    )
