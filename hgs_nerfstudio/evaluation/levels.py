"""How far each target is from the recording, and the challenge's levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.poses import PoseIndex
from hgs_nerfstudio.geometry.route import Route
from hgs_nerfstudio.geometry.track import degrees_between
from hgs_nerfstudio.scene.frame import Frame, cameras_of, series_of

# In metres aside, since lanes are 2.3 to 4.1 m apart; and in degrees.
ONE_LANE, TWO_LANES, TURNED = 1.5, 4.6, 30.0
LEVEL_NAMES = (
    "level 0 (same lane)",
    "level 1 (one lane over)",
    "level 2 (two lanes over)",
    "level 3 (other direction)",
)


class Remoteness(NamedTuple):
    metres: float
    """From the recorded way, square to the road."""
    degrees: float
    """Between its view and that of its reference frame."""
    level: int
    """That of its traversal and camera as a whole."""


def _level(metres: float, degrees: float) -> int:
    return 3 if degrees > TURNED else int(np.digitize(metres, [ONE_LANE, TWO_LANES]))


def remoteness(train: Sequence[Frame], targets: Sequence[Frame]) -> list[Remoteness]:
    """For frames in metres."""
    cameras = cameras_of(train)
    index = PoseIndex(cameras)
    route = Route(np.stack([c.position for c in cameras]), np.stack([frame.vehicle.heading for frame in train]))

    def gap(frame: Frame) -> tuple[float, float]:
        reference = cameras[index.nearest(frame.camera.pose)]
        degrees = degrees_between(reference.rotation[:, 2], frame.camera.rotation[:, 2])
        return route.gap(frame.camera.position, frame.vehicle.heading).aside, float(degrees)

    found: dict[Frame, Remoteness] = {}
    for series in series_of(targets).values():
        gaps = list(map(gap, series))
        level = _level(*np.median(gaps, axis=0))
        found |= {frame: Remoteness(*own, level) for frame, own in zip(series, gaps, strict=True)}
    return [found[frame] for frame in targets]
