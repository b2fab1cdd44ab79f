"""The recorded drive, as a route to follow."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.simulation.bicycle import Bicycle, floors

SPACING, SHORTEST = 0.25, 2.0
# Progress is sought within this many metres of where it was, so that a route may cross itself.
NEARBY = 12.0
# Its speed is the mean over this many seconds.
SPEED_OVER = 0.4


class RecordedRoute:
    """Its arrays have a row every SPACING."""

    def __init__(self, series: Sequence[Frame], ground: Ground) -> None:
        vehicles = np.stack([frame.vehicle.pose for frame in series])
        travelled = np.maximum.accumulate([frame.vehicle.travelled for frame in series])
        self._times, self._travelled = np.array([frame.time for frame in series]), travelled - travelled[0]
        self.length = float(self._travelled[-1])
        if self.length < SHORTEST:
            raise HgsError(f"The recording drives forward for only {self.length:.1f} m, so it has no route to follow.")
        self.marks = np.arange(0, self.length + SPACING, SPACING)
        headings = np.unwrap(np.arctan2(vehicles[:, 1, 2], vehicles[:, 0, 2]))
        rows = np.stack([np.interp(self.marks, self._travelled, own) for own in (*vehicles[:, :3, 3].T, headings)], 1)
        self._headings, self.floors = rows[:, 3], floors(ground, rows[:, :3], rows[:, 3])
        mounts = np.linalg.inv(floors(ground, vehicles[:, :3, 3], headings)) @ vehicles
        turn = Rotation.from_matrix(mounts[:, :3, :3]).mean().as_matrix()
        self.mount = pose_from(turn, np.median(mounts[:, :3, 3], axis=0))
        """[4, 4] from the frame that sensors are mounted in to that on the ground beneath it"""

    def time_at(self, along: float) -> float:
        """When the recording left there."""
        return float(np.interp(along, self._travelled, self._times))

    def speed_at(self, along: float) -> float:
        times = np.clip(self.time_at(along) + SPEED_OVER / 2 * np.array([-1, 1]), *self._times[[0, -1]])
        return float(np.ptp(np.interp(times, self._times, self._travelled)) / np.ptp(times))

    def car_at(self, along: float, left: float) -> Bicycle:
        row = round(along / SPACING)
        return Bicycle(self.floors[row, :3] @ [0, left, 0, 1], float(self._headings[row]), self.speed_at(along))

    def locate(self, place: np.ndarray, last_along: float) -> tuple[float, float]:
        """How far along it is, and to the left."""
        rows = np.flatnonzero(np.abs(self.marks - np.clip(last_along, 0, self.length)) < NEARBY)
        row = rows[np.linalg.norm(self.floors[rows, :2, 3] - place[:2], axis=1).argmin()]
        ahead, left, _ = (place - self.floors[row, :3, 3]) @ self.floors[row, :3, :3]
        return float(self.marks[row] + ahead), float(left)

    def places_at(self, along: np.ndarray) -> np.ndarray:
        """[N, 3] on the ground. Past its end, it runs straight on."""
        rows = (along / SPACING).round().astype(int).clip(0, len(self.marks) - 1)
        return self.floors[rows, :3, 3] + (along - self.marks[rows])[:, None] * self.floors[rows, :3, 0]
