"""When each frame of a camera was taken, and so which frames of two cameras belong together."""

from collections.abc import Sequence

import numpy as np

from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.names import counters, unix_time

# Seconds from one frame to the next, for a scene with no clock.
FRAME_INTERVAL = 0.1


def _if_rising(times: Sequence[float | None]) -> np.ndarray | None:
    values = np.array(times, float)
    return values if np.isfinite(values).all() and (np.diff(values) > 0).all() else None


def _given_times(series: Sequence[Frame]) -> np.ndarray | None:
    """From the scene's files or else from the names, if every frame has one and they rise."""
    stated = _if_rising([frame.timestamp for frame in series])
    return _if_rising([unix_time(frame.stem) for frame in series]) if stated is None else stated


def _steady_times(numbers: np.ndarray, own_numbers: np.ndarray) -> np.ndarray:
    usual_rise = np.median(np.diff(own_numbers)) if len(own_numbers) > 1 else 1
    return (numbers - own_numbers[0]) / usual_rise * FRAME_INTERVAL


def times_by_name(stems: Sequence[str]) -> np.ndarray:
    """Of one camera's pictures, which have only their names to go by."""
    given, numbers = _if_rising([unix_time(stem) for stem in stems]), counters(stems)
    return _steady_times(numbers, numbers) if given is None else given


class Clock:
    """The times of one camera's frames: as given, or else from 0 at a steady rate, by the numbers in their names."""

    def __init__(self, series: Sequence[Frame]) -> None:
        self._given = _given_times(series)
        self._counters = counters([frame.stem for frame in series])
        self.times = self._times_of(self._counters) if self._given is None else self._given

    def _times_of(self, numbers: np.ndarray) -> np.ndarray:
        if self._given is not None:
            return np.interp(numbers, self._counters, self._given, left=np.nan, right=np.nan)
        return _steady_times(numbers, self._counters)

    def reading(self, other: "Clock") -> np.ndarray:
        """What this clock read at each of another camera's frames, supposing that the two are on one vehicle."""
        if self._given is not None and other._given is not None:
            return other._given
        shares_numbers = np.isin(other._counters, self._counters).any()
        # Frames that were numbered straight through, camera after camera or in turn, pair up by their order.
        if not shares_numbers and len(other.times) == len(self.times):
            return self.times
        return self._times_of(other._counters)
