"""Actors that replay, but brake rather than drive through another. Each keeps to its way, on a clock of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.simulation.footprints import Footprints
from hgs_nerfstudio.traffic.actor import Actor

# In metres a second squared: how hard it plans to brake, and how fast it gets back to its recorded speed.
BRAKING, ACCELERATION = 4.0, 2.0
# In metres: the gap at which it stops.
GAP = 1.5
# The seconds from now at which it looks for a collision.
FORESIGHT = np.arange(0, 6, 0.1)
CRAWL = 0.1


class Mover(NamedTuple):
    now: Footprints
    velocity: np.ndarray
    """[2]"""
    foreseen: Footprints
    """At each of FORESIGHT."""

    @staticmethod
    def coasting(now: Footprints, velocity: np.ndarray) -> "Mover":
        headings = np.tile(now.headings, (len(FORESIGHT), 1))
        return Mover(now, velocity, Footprints(now.centres + FORESIGHT[:, None] * velocity, headings, now.sizes))


@dataclass(eq=False)
class Driver:
    actor: Actor
    clock: float
    """The time of its trajectory that it has reached."""
    pace: float = 1.0
    """The share of its recorded speed."""

    @property
    def is_present(self) -> bool:
        return self.actor.trajectory.covers(self.clock)

    @property
    def velocity(self) -> np.ndarray:
        return self.pace * self.actor.trajectory.velocity_at(self.clock)

    def footprints(self, seconds: np.ndarray | float) -> Footprints:
        """So much later by its clock."""
        times, poses = self.actor.trajectory
        rows = np.stack([np.interp(self.clock + seconds, times, own) for own in poses.reshape(-1, 16).T[:8]], axis=-1)
        return Footprints.under(rows.reshape(*np.shape(seconds), 2, 4), self.actor.size)

    def mover(self) -> Mover:
        return Mover(self.footprints(0), self.velocity[:2], self.footprints(self.pace * FORESIGHT))

    def _safe_speed(self, way: Footprints, other: Mover) -> float:
        """It minds only one that is in its way, and that it would hit at its recorded pace."""
        is_blocked = way.overlap(other.now) & (self.clock + FORESIGHT <= self.actor.trajectory.times[-1])
        if is_blocked[0] or not is_blocked.any() or not way.overlap(other.foreseen).any():
            return math.inf
        free = np.linalg.norm(np.diff(way.centres[: is_blocked.argmax()], axis=0), axis=1).sum()
        leading = max(0.0, float(other.velocity @ way.headings[is_blocked.argmax()]))
        return math.sqrt(leading**2 + 2 * BRAKING * max(0.0, free - GAP))

    def _has_no_room_to_enter(self, seconds: float, others: Sequence[Mover]) -> bool:
        is_due = self.actor.trajectory.covers(self.clock + seconds)
        return is_due and any(self.footprints(seconds).overlap(other.now) for other in others)

    def advance(self, seconds: float, others: Sequence[Mover]) -> None:
        if self.is_present:
            way, recorded = self.footprints(FORESIGHT), np.linalg.norm(self.actor.trajectory.velocity_at(self.clock))
            safe = min((self._safe_speed(way, other) for other in others), default=math.inf)
            wanted = min(safe, self.pace * max(CRAWL, float(recorded)) + ACCELERATION * seconds)
            self.pace = min(1.0, wanted / max(CRAWL, float(recorded)))
        elif self._has_no_room_to_enter(seconds, others):
            return
        self.clock += self.pace * seconds

    def shown_at(self, time: float) -> Actor:
        """With a trajectory that has it where it is now at the street's `time`."""
        trajectory = self.actor.trajectory
        return replace(self.actor, trajectory=trajectory._replace(times=trajectory.times + time - self.clock))


def advance_all(drivers: Sequence[Driver], car: Mover, seconds: float) -> None:
    movers = {driver: driver.mover() for driver in drivers if driver.is_present}
    for driver in drivers:
        driver.advance(seconds, [car, *(mover for other, mover in movers.items() if other is not driver)])
