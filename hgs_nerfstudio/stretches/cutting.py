"""How long a drive is, and which frames each of its stretches has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.track import Track
from hgs_nerfstudio.scene.frame import Frame, cameras_of, front_series, series_of
from hgs_nerfstudio.scene.road_plane import find_road_plane
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.survey.scale import USUAL_CAMERA_HEIGHT

# All in metres. The road is marked this often, however many times and in whatever lanes it was driven.
MARK_SPACING = 10.0
# A longer way from one mark to the next is a gap in the recording.
LONGEST_LINK = 50.0
MAX_LENGTH = 20_000.0
# A stretch also trains on the frames this near to it, and as far as the second if they do not look away from it.
OVERLAP, LEAD_IN = 6.0, 20.0
LOOKING_AWAY = -0.3
# A camera's frames count as views of their own only this far apart.
VIEW_SPACING = 1.0
# A drive is cut once it is this many stretches long.
SHORTEST_CUT = 1.6


class Stretch(NamedTuple):
    scene: Scene
    """With the frames that it shares with its neighbours."""
    own: frozenset[str]
    """The names of the training frames that belong to it alone."""


def positions_of(frames: Sequence[Frame]) -> np.ndarray:
    return np.stack([frame.vehicle.position for frame in frames])


def rough_scale(scene: Scene) -> tuple[float, str]:
    """The metres in a unit of a scene that gives none, before it has any points; and what that rests on."""
    front = front_series(scene.train)
    if plane := find_road_plane([front]):
        return USUAL_CAMERA_HEIGHT / plane.height, f"its cameras are taken to be {USUAL_CAMERA_HEIGHT} m above the road"
    step = Track(cameras_of(front)).typical_length or 1
    return VIEW_SPACING / step, f"its frames are taken to be {VIEW_SPACING:g} m apart"


def count_views(frames: Sequence[Frame], metres_per_unit: float) -> float:
    """A car that stands or creeps adds frames, but nothing to fit."""
    steps = (Track(cameras_of(series)).lengths * metres_per_unit for series in series_of(frames).values())
    return float(sum(1 + np.minimum(lengths / VIEW_SPACING, 1).sum() for lengths in steps))


class Road:
    """What a scene's training frames cover."""

    def __init__(self, scene: Scene, metres_per_unit: float) -> None:
        self._scene, self._scale = scene, metres_per_unit
        in_order = [frame for series in series_of(scene.train).values() for frame in series]
        places = positions_of(in_order) * metres_per_unit
        tree, is_covered, marks = KDTree(places), np.zeros(len(places), bool), []
        for index, place in enumerate(places):
            if not is_covered[index]:
                marks.append(place)
                is_covered[tree.query_ball_point(place, MARK_SPACING)] = True
        self._marks = KDTree(marks)
        links = self._marks.sparse_distance_matrix(self._marks, LONGEST_LINK, output_type="coo_matrix")
        self.length = float(minimum_spanning_tree(links).sum()) + MARK_SPACING / 2
        if max(self.length, np.ptp(marks, axis=0).max()) > MAX_LENGTH:
            raise HgsError(
                f"The drive in {scene.root} reaches further than the limit of {MAX_LENGTH / 1000:g} km. Choose a part "
                "with street-data --train, or give its true scale with --metres-per-unit."
            )

    def count_stretches(self, metres: float) -> int:
        return 1 if self.length < SHORTEST_CUT * metres else min(round(self.length / metres), self._marks.n)

    def _numbers(self, frames: Sequence[Frame], count: int) -> np.ndarray:
        """Of each frame's stretch. The marks are in the order that they were first reached."""
        if not frames:
            return np.zeros(0, int)
        return self._marks.query(positions_of(frames) * self._scale)[1] * count // self._marks.n

    def stretches(self, count: int) -> list[Stretch]:
        scene, stretches = replace(self._scene, spare=(), sweeps=self._scene.training_sweeps), []
        places, views = (
            positions_of(scene.train) * self._scale,
            np.stack([f.camera.rotation[:, 2] for f in scene.train]),
        )
        numbers, target_numbers = self._numbers(scene.train, count), self._numbers(scene.targets, count)
        for number in range(count):
            own_places = places[numbers == number]
            distances, nearest = KDTree(own_places).query(places)
            looks_away = (unit(own_places[nearest] - places) * views).sum(1) < LOOKING_AWAY
            train = [scene.train[row] for row in np.flatnonzero(distances < np.where(looks_away, OVERLAP, LEAD_IN))]
            targets = [scene.targets[row] for row in np.flatnonzero(target_numbers == number)]
            own = frozenset(scene.train[row].name for row in np.flatnonzero(numbers == number))
            stretches.append(Stretch(replace(scene, train=train, targets=targets), own))
        return stretches
