"""One pass over the footage: choosing frames by motion, and saying why, where corners cannot be followed."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.importing.footage import Footage, Picture
from hgs_nerfstudio.importing.tracking import Corners, Tracker
from hgs_nerfstudio.runtime.console import progress

TRACKING_SIDE = 960
# A frame is chosen once MOVED_SHARE of the corners have moved by MOVED of the picture's longer side, but no sooner than
# MIN_INTERVAL seconds after the last, unless they have MOVED_FAR or are running out.
MOVED, MOVED_FAR, MOVED_SHARE, MIN_INTERVAL, RUNNING_OUT = 0.005, 0.015, 0.3, 0.06, 0.5
# The car stands, whatever passes it, while this share of the corners above the bonnet are within STILL pixels of where
# they were, but for a common shift of up to TREMOR.
STILL, TREMOR, STILL_SHARE, ABOVE_BONNET = 0.4, 2.5, 0.3, 0.6
# Unless it drives towards something far: then this share of the corners at each side flow apart by more than TREMOR.
FLOWING_SHARE = 0.15
# Tracking has failed if fewer corners last from one picture to the next.
MIN_SURVIVORS, MIN_SURVIVING_SHARE = 20, 0.12
# After a failure so many more pictures are tried, to tell one cut from a timelapse.
LOOK_AHEAD = 6
# The level below which nine tenths of a dark picture lie.
DARK = 40
MIN_KEYFRAMES = 8


class Keyframes(NamedTuple):
    numbers: list[int]
    times: list[float]
    corners: list[Corners]
    size: tuple[int, int]
    """That at which they were tracked."""

    def save(self, path: Path) -> None:
        tracks, pixels = map(np.concatenate, zip(*self.corners, strict=True))
        ends = np.cumsum([len(corners.numbers) for corners in self.corners])
        np.savez(path, numbers=self.numbers, times=self.times, size=self.size, tracks=tracks, pixels=pixels, ends=ends)

    @staticmethod
    def load(path: Path) -> "Keyframes":
        with np.load(path) as stored:
            corners = list(
                map(Corners, *(np.split(stored[name], stored["ends"][:-1]) for name in ("tracks", "pixels")))
            )
            return Keyframes(
                stored["numbers"].tolist(), stored["times"].tolist(), corners, tuple(stored["size"].tolist())
            )


def cannot_pose(footage: Footage, number: int, seconds: float, cause: str) -> HgsError:
    return HgsError(
        f"{footage.path} cannot be posed at {footage.moment(number, seconds)}: {cause}. Keep to one unbroken, well-lit "
        "stretch of driving, with --start and --end."
    )


def _grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(images.within(rgb, TRACKING_SIDE), cv2.COLOR_RGB2GRAY)


def _follows(tracker: Tracker, grey: np.ndarray) -> bool:
    """Whether enough corners last. Those of a bonnet outlast any cut, so only the ones above it count."""

    def count() -> int:
        return int((tracker.corners.pixels[:, 1] < ABOVE_BONNET * len(grey)).sum())

    before = count()
    tracker.follow(grey)
    return count() >= max(MIN_SURVIVORS, MIN_SURVIVING_SHARE * before)


def _cause_of_loss(before: np.ndarray, grey: np.ndarray, later: Iterator[Picture]) -> str:
    if min(np.percentile(before, 90), np.percentile(grey, 90)) < DARK:
        return "it is too dark to follow anything"
    if not all(_follows(Tracker(picture), picture) for picture in (before, grey)):
        return "it shows too little detail, as in fog, glare or behind a covered lens"
    greys = [grey, *(_grey(picture.rgb) for picture in islice(later, LOOK_AHEAD))]
    losses = [a.shape != b.shape or not _follows(Tracker(a), b) for a, b in pairwise(greys)]
    if sum(losses) > len(losses) / 2:
        return "its frames are too far apart to follow, as in a timelapse"
    return "the picture changes all at once, as at a cut"


def _tremor(then: np.ndarray, moves: np.ndarray, size: tuple[int, int]) -> np.ndarray | None:
    """The shift that the corners share if the car stands where it did, or else None."""
    is_upper = then[:, 1] < ABOVE_BONNET * size[1]
    is_calm = is_upper & (np.linalg.norm(moves, axis=1) < TREMOR)
    if not is_calm.any():
        return None
    shift = np.median(moves[is_calm], axis=0)
    is_still = np.linalg.norm(moves - shift, axis=1)[is_upper] < STILL
    left, right = moves[then[:, 0] < size[0] / 3, 0], moves[then[:, 0] > size[0] * 2 / 3, 0]

    def flows(across: np.ndarray) -> bool:
        return bool((across > TREMOR).sum() > FLOWING_SHARE * len(across))

    is_driving = (flows(-left) and flows(right)) or (flows(left) and flows(-right))
    return shift if is_still.mean() > STILL_SHARE and not is_driving else None


def _choose(footage: Footage, pictures: Iterator[Picture], keep: Callable[[Picture], None]) -> Keyframes:
    first = picture = next(pictures, None)
    if first is None or picture is None:
        raise HgsError(f"{footage.path} has no pictures between --start and --end.")
    grey = _grey(first.rgb)
    tracker, chosen = Tracker(grey), Keyframes([], [], [], (grey.shape[1], grey.shape[0]))

    def choose(picture: Picture) -> None:
        chosen.numbers.append(picture.number)
        chosen.times.append(picture.seconds)
        chosen.corners.append(tracker.corners)
        keep(picture)

    choose(first)
    for picture in pictures:
        if picture.rgb.shape != first.rgb.shape:
            raise cannot_pose(footage, picture.number, picture.seconds, "its pictures change size")
        before, grey = grey, _grey(picture.rgb)
        if not _follows(tracker, grey):
            raise cannot_pose(footage, picture.number, picture.seconds, _cause_of_loss(before, grey, pictures))
        then, now = chosen.corners[-1].shared_with(tracker.corners)
        is_running_out = len(now) < RUNNING_OUT * len(chosen.corners[-1].numbers)
        if (shift := _tremor(then, now - then, chosen.size)) is not None:
            if is_running_out:
                # The view is still the last keyframe's, so new corners count as seen there.
                tracker.replenish()
                numbers, pixels = tracker.corners
                chosen.corners[-1] = chosen.corners[-1].joined(Corners(numbers, pixels - shift))
            continue
        moved = np.quantile(np.linalg.norm(now - then, axis=1), 1 - MOVED_SHARE) / max(chosen.size)
        if is_running_out or moved > (MOVED if picture.seconds - chosen.times[-1] >= MIN_INTERVAL else MOVED_FAR):
            tracker.replenish()
            choose(picture)
    if len(chosen.times) < MIN_KEYFRAMES:
        until = footage.moment(picture.number, picture.seconds)
        raise cannot_pose(
            footage, first.number, first.seconds, f"the camera hardly moves from there to {until}, as if parked"
        )
    return chosen


def choose_keyframes(footage: Footage, keep: Callable[[Picture], None]) -> Keyframes:
    """`keep` is handed each chosen picture."""

    def with_progress() -> Generator[Picture, None, None]:
        yield from progress(footage.pictures(), "Following corners", footage.count)

    # Left to the garbage collector after a refusal, the bar's thread could deadlock.
    with closing(with_progress()) as pictures:
        return _choose(footage, pictures, keep)
