"""How far each target is from the recording, and the challenge's levels."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.poses import PoseIndex
from hgs_nerfstudio.scene.frame import Frame

# Lanes are 2.3 to 4.1 m apart.
ONE_LANE, TWO_LANES, TURNED = 1.5, 4.6, 30.0
LEVEL_NAMES = (
    "level 0 (same lane)",
    "level 1 (one lane over)",
    "level 2 (two lanes over)",
    "level 3 (other direction)",
)


class Remoteness(NamedTuple):
    metres: float
    """To the nearest training camera."""
    degrees: float
    """Between its view and that of its reference frame."""
    level: int
    """That of its traversal and camera as a whole."""


def remoteness(train: Sequence[Frame], targets: Sequence[Frame], metres_per_unit: float) -> list[Remoteness]:
    cameras = [frame.camera for frame in train]
    index, tree = PoseIndex(cameras, metres_per_unit), KDTree([camera.position for camera in cameras])
    gaps, series = [], defaultdict(list)
    for frame in targets:
        cosine = cameras[index.nearest(frame.camera.pose)].rotation[:, 2] @ frame.camera.rotation[:, 2]
        gaps.append(
            (
                float(tree.query(frame.camera.position)[0] * metres_per_unit),
                float(np.degrees(np.arccos(cosine.clip(-1, 1)))),
            )
        )
        series[frame.traversal, frame.sensor].append(gaps[-1])
    levels = {}
    for key, values in series.items():
        metres, degrees = np.median(values, axis=0)
        levels[key] = 3 if degrees > TURNED else int(np.digitize(metres, [ONE_LANE, TWO_LANES]))
    return [Remoteness(*gap, levels[frame.traversal, frame.sensor]) for frame, gap in zip(targets, gaps, strict=True)]
