"""A street's time: seconds from its first training frame. Further traversals that trained follow, one after another."""

from collections.abc import Sequence
from dataclasses import replace

from hgs_nerfstudio.scene.frame import Frame, by_time
from hgs_nerfstudio.scene.scene import Scene

# In seconds, between one traversal's end and the next one's start.
PAUSE = 10.0


def clock_offsets(train: Sequence[Frame]) -> dict[str, float]:
    """For each traversal, what to add to its timestamps. The earliest comes first."""
    timestamps: dict[str, list[float]] = {}
    for frame in by_time(train):
        timestamps.setdefault(frame.traversal, []).append(frame.timestamp)
    offsets, start = {}, 0.0
    for traversal, own in timestamps.items():
        offsets[traversal] = start - own[0]
        start += own[-1] - own[0] + PAUSE
    return offsets


def with_times(scene: Scene) -> Scene:
    """A traversal that did not train was driven among other traffic, so its frames get no time."""
    # A stretch of a longer drive keeps that drive's clock.
    if all(frame.time is not None for frame in scene.train):
        return scene
    offsets = clock_offsets(scene.train)

    def timed(frame: Frame) -> Frame:
        return replace(frame, time=frame.timestamp + offsets[frame.traversal]) if frame.traversal in offsets else frame

    return scene.mapped(timed)
