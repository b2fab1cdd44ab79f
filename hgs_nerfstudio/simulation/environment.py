"""HybridGS/Street-v0. docs/simulator.md describes it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.poses import inverted
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import front_series
from hgs_nerfstudio.sensors.rig import Rig
from hgs_nerfstudio.simulation.bicycle import BODY, LEAST, MOST, floors
from hgs_nerfstudio.simulation.drivers import Driver, Mover, advance_all
from hgs_nerfstudio.simulation.footprints import Footprints
from hgs_nerfstudio.simulation.forks import prepare_if_forked
from hgs_nerfstudio.simulation.obstacles import Obstacles
from hgs_nerfstudio.simulation.recorded import RecordedRoute
from hgs_nerfstudio.simulation.senses import Senses
from hgs_nerfstudio.traffic.scenario import Edit

# In seconds: a step, and the longest one. The car moves in parts of at most this many metres, so it skips no obstacle.
STEP, LONGEST_STEP, LONGEST_MOVE = 0.1, 1.0, 1.0
# In metres from the route, a car has left the road whatever it drives on.
MAX_ASIDE = 10.0
# The metres ahead at which `info` has the route.
ROUTE_AHEAD = np.arange(2.0, 41, 2)
MIN_CONFIDENCE, FAILURE_REWARD = 0.1, -10.0
# A random start lies in this first share of the route.
STARTING_SHARE = 0.5
Observation = dict[str, Any]
Info = dict[str, Any]


class StreetEnv(gymnasium.Env[Observation, np.ndarray]):
    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / STEP)}  # noqa: RUF012

    def __init__(
        self,
        run: str | Path | Run,
        rig: str | Path | Rig | None = None,
        scenario: str | Path | Sequence[Edit] = (),
        enhance: bool = False,
        step_seconds: float = STEP,
        min_confidence: float = MIN_CONFIDENCE,
        random_start: bool = False,
        render_mode: str | None = None,
    ) -> None:
        prepare_if_forked()
        if not 0 < step_seconds <= LONGEST_STEP:
            raise HgsError(f"step_seconds is {step_seconds}. It must be above 0, and at most {LONGEST_STEP:g}.")
        opened = (run if isinstance(run, Run) else Run(run)).with_scenario(scenario or ())
        self._cast, self._run = opened.street.actors, opened.with_actors(())
        street = self._run.street
        if street.ground is None:
            raise HgsError("This street has no ground to drive on. Train it with --pipeline.model.street.road True.")
        if not street.carriageways:
            say(
                f"This run does not know its road's edges, so a car leaves the road only {MAX_ASIDE:g} m off the route."
            )
        series, self._ground = front_series(street.recording.scene.train), street.ground
        self._route = RecordedRoute(series, street.ground)
        self._obstacles = Obstacles(street, street.ground, self._route.floors)
        self.rig = rig if isinstance(rig, Rig) else Rig() if rig is None else Rig.read(rig)
        self._senses = Senses(self.rig, series[0], enhance)
        self._to_dataset = street.recording.from_dataset.inverse()
        self.step_seconds, self._min_confidence, self._random_start = step_seconds, min_confidence, random_start
        self.observation_space, self.action_space = self._senses.space, gymnasium.spaces.Box(LEAST, MOST)
        self.render_mode, self.metadata = render_mode, self.metadata | {"render_fps": round(1 / step_seconds)}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        """`options` may give `along`, in metres of the route, and `left` of it."""
        super().reset(seed=seed)
        drawn = self.np_random.uniform(0, STARTING_SHARE * self._route.length) * self._random_start
        start = {"along": drawn, "left": 0.0} | (options or {})
        if len(start) > 2 or not (0 <= start["along"] < self._route.length and abs(start["left"]) < MAX_ASIDE):
            raise HgsError(
                f"The options {options} are not valid. They are along, from 0 to {self._route.length:.1f} m, and left, "
                f"within {MAX_ASIDE:g} m."
            )
        self._car, self._along = self._route.car_at(**start), start["along"]
        self._time = self._route.time_at(self._along)
        self._drivers = [Driver(actor, self._time) for actor in self._cast]
        self._stand()
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, Info]:
        action = np.asarray(action, float)
        if action.shape != (2,) or not np.isfinite(action).all():
            raise HgsError(f"The action is {action}. It is two finite numbers: steering rate and acceleration.")
        before, parts = self._along, 1 + int(self._car.speed * self.step_seconds / LONGEST_MOVE)
        for _ in range(parts):
            self._advance(action.clip(LEAST, MOST), self.step_seconds / parts)
            if ending := self._ending():
                break
        observation, info = self._observe()
        reward = self._along - before + FAILURE_REWARD * (ending not in ("", "arrived"))
        is_untrusted = not ending and info["confidence"] < self._min_confidence
        return (
            observation,
            reward,
            bool(ending),
            is_untrusted,
            info | {"ending": "untrusted" if is_untrusted else ending},
        )

    def render(self) -> Any:
        """The first camera's last picture."""
        return self._picture.copy() if self.render_mode else None

    def _stand(self) -> None:
        (self._floor,) = floors(self._ground, self._car.place[None], np.array([self._car.heading]))
        self._car, self._footprint = self._car._replace(place=self._floor[:3, 3]), Footprints.under(self._floor, BODY)
        self._along, self._left = self._route.locate(self._car.place, self._along)

    def _advance(self, action: np.ndarray, seconds: float) -> None:
        advance_all(self._drivers, Mover.coasting(self._footprint, self._car.velocity[:2]), seconds)
        self._car, self._time = self._car.driven(action[0], action[1], seconds), self._time + seconds
        self._stand()

    def _ending(self) -> str:
        if any(driver.footprints(0).overlap(self._footprint) for driver in self._drivers if driver.is_present):
            return "hit_actor"
        if self._obstacles.touch(self._footprint):
            return "hit_street"
        beyond = self._run.street.beyond_the_road(self._ground.origin.new_tensor(self._car.place))
        # The recording's own way is road, whatever it looks like.
        if (beyond > 0 and abs(self._left) > BODY[1] / 2) or np.hypot(self._left, min(0, self._along)) > MAX_ASIDE:
            return "off_road"
        return "arrived" if self._along >= self._route.length else ""

    def _described(self, driver: Driver) -> dict[str, Any]:
        """In the car's frame."""
        actor, pose = driver.actor, inverted(self._floor) @ driver.actor.trajectory.pose_at(driver.clock)
        box = np.r_[pose[:3, 3], actor.size, np.arctan2(pose[1, 0], pose[0, 0])]
        return {
            "number": actor.number,
            "kind": actor.kind,
            "box": box,
            "velocity": driver.velocity @ self._floor[:3, :3],
        }

    def _observe(self) -> tuple[Observation, Info]:
        present = [driver for driver in self._drivers if driver.is_present]
        self._run.street.actors = [driver.shown_at(self._time) for driver in present]
        observation, confidences = self._senses.observe(self._run, self._floor @ self._route.mount, self._time)
        self._picture = observation[next(iter(confidences))]["rgb"].copy()
        ahead = self._route.places_at(self._along + ROUTE_AHEAD)
        return observation, {
            "time": self._time,
            "pose": self._to_dataset.pose(self._floor),
            "speed": self._car.speed,
            "steering": self._car.steering,
            "route_completion": float(np.clip(self._along / self._route.length, 0, 1)),
            "route": ((ahead - self._car.place) @ self._floor[:3, :3])[:, :2],
            "recorded_speed": self._route.speed_at(self._along),
            # Unlike an array, a tuple may have another length in each of a vector's environments.
            "actors": tuple(map(self._described, present)),
            "confidence": max(confidences.values()),
            "confidences": confidences,
            "ending": "",
        }
