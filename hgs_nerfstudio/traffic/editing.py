"""Carrying out a scenario. Whatever is moved is stood on the ground again."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.vehicle import eased
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.survey.courses import courses_of
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.scenario import Edit
from hgs_nerfstudio.traffic.trajectory import FOREVER, INTERVAL, UP, Trajectory, even_times, standing

# In metres a second. Below this, the way that it moves says little of the way that it points.
CREEPING = 0.5
# In metres: how high cameras are taken to be over a street that has no ground.
CAMERA_HEIGHT = 1.7


class Stage:
    """The street on which actors are moved."""

    def __init__(self, frames: Sequence[Frame], ground: Ground | None) -> None:
        self._frames, self.ground = frames, ground

    @cached_property
    def _course(self) -> tuple[Course, float]:
        """The longest drive's, and how far along it that starts."""
        course = courses_of(self._frames)[0]
        places = torch.from_numpy(np.stack([frame.vehicle.position for frame in self._frames])).float()
        return course, float(course.locate(places)[0].min())

    def locate(self, place: np.ndarray) -> tuple[float, float]:
        """How far along the recorded drive it is, and to its right."""
        course, start = self._course
        along, aside, _ = course.locate(torch.from_numpy(place[None]).float())
        return float(along) - start, float(aside)

    def on_the_road(self, along: np.ndarray, aside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Places at about the road's height, and the road's direction there."""
        course, start = self._course
        marks = torch.from_numpy(start + along).float()
        places = course.place(marks, torch.from_numpy(aside).float()).double().numpy()
        return places - CAMERA_HEIGHT * UP, course.axes(marks)[..., 0].double().numpy()


def _steered(headings: np.ndarray, ahead: np.ndarray, rightwards: np.ndarray) -> np.ndarray:
    """Turned toward where it goes, from its speeds along those headings and across them."""
    slopes = rightwards / np.maximum(np.abs(ahead), CREEPING) * np.where(ahead < -CREEPING, -1, 1)
    return unit(headings + slopes[:, None] * unit(np.cross(headings, UP)))


def _by_waypoints(actor: Actor, edit: Edit, stage: Stage) -> Actor:
    rows = np.array(edit.waypoints, float)
    times, way = even_times(rows[0, 0], rows[-1, 0]), PchipInterpolator(rows[:, 0], rows[:, 1:])
    places, road = stage.on_the_road(*way(times).T)
    facing = -1 if rows[-1, 1] < rows[0, 1] else 1
    headings = _steered(facing * road, *(facing * way(times, 1)).T)
    poses = standing(stage.ground, places + UP * actor.size[2] / 2, headings, actor.size)
    return replace(
        actor, trajectory=Trajectory(times, poses), lights=np.tile(np.median(actor.lights, 0), (len(times), 1))
    )


def _delayed(actor: Actor, seconds: float) -> Actor:
    return replace(actor, trajectory=actor.trajectory._replace(times=actor.trajectory.times + seconds))


def _moved_over(actor: Actor, edit: Edit, stage: Stage) -> Actor:
    (times, poses), trajectory = actor.trajectory, actor.trajectory
    start = -FOREVER if edit.lateral_at is None else edit.lateral_at
    share, rate = eased((times - start) / edit.lateral_seconds)
    headings = poses[:, :3, 0]
    places = trajectory.positions + (edit.lateral * share)[:, None] * unit(np.cross(headings, UP))
    speeds = (np.stack([trajectory.velocity_at(time) for time in times]) * headings).sum(1)
    headings = _steered(headings, speeds, edit.lateral * rate / edit.lateral_seconds)
    return replace(actor, trajectory=Trajectory(times, standing(stage.ground, places, headings, actor.size)))


def _stopped(actor: Actor, start: float, braking: float, stage: Stage) -> Actor:
    """It brakes along its own way, and straight on past the end of that."""
    old = actor.trajectory
    speed = float(np.linalg.norm(old.velocity_at(start)))
    seconds = even_times(0, max(speed / braking, INTERVAL))
    distances = speed * seconds.clip(max=speed / braking) - braking / 2 * seconds.clip(max=speed / braking) ** 2
    driven = np.r_[0, np.linalg.norm(np.diff(old.positions, axis=0), axis=1).cumsum()]
    distances += np.interp(start, old.times, driven)
    then = np.interp(distances, driven, old.times).clip(min=start)
    poses = old.at(then).poses
    onwards = (distances - driven[-1]).clip(0)[:, None] * unit(old.velocity_at(old.times[-1]))
    if onwards.any():
        poses = standing(stage.ground, poses[:, :3, 3] + onwards, poses[:, :3, 0], actor.size)
    is_before = old.times < start - INTERVAL / 10
    times = np.r_[old.times[is_before], start + seconds, start + seconds[-1] + INTERVAL, 2 * FOREVER]
    poses = np.concatenate([old.poses[is_before], poses, poses[[-1, -1]]])
    lights = actor.lights_at(np.r_[old.times[is_before], then, then[-1], then[-1]])
    return replace(actor, trajectory=Trajectory(times, poses), lights=lights)


def _check_times(actor: Actor, edit: Edit) -> None:
    first, last = actor.trajectory.times[[0, -1]]
    span = f"actor {edit.actor} is in the street from {first:.1f} to {last:.1f} s"
    if edit.lateral_at is not None and edit.lateral_at >= last:
        raise edit.error("lateral_at", f"{span}, so it cannot move over at {edit.lateral_at:g} s.")
    if edit.stop_at is not None and not actor.trajectory.covers(edit.stop_at):
        raise edit.error("stop_at", f"{span}, so it cannot brake at {edit.stop_at:g} s.")


def _changed(actor: Actor, edit: Edit, stage: Stage) -> Actor:
    actor = _delayed(actor if edit.waypoints is None else _by_waypoints(actor, edit, stage), edit.delay)
    _check_times(actor, edit)
    actor = _moved_over(actor, edit, stage) if edit.lateral else actor
    return actor if edit.stop_at is None else _stopped(actor, edit.stop_at, edit.braking, stage)


def _chosen(actors: Iterable[Actor], edit: Edit) -> Actor:
    by_number = {actor.number: actor for actor in actors}
    if edit.actor not in by_number:
        there_are = f"Its actors are {', '.join(map(str, by_number))}." if by_number else "It has none."
        raise edit.error("actor", f"{edit.source or 'the street'} has no actor {edit.actor}. {there_are}")
    return by_number[edit.actor]


def edited(
    actors: Sequence[Actor], edits: Iterable[Edit], stage: Stage, actors_of: Callable[[Path], Sequence[Actor]]
) -> list[Actor]:
    """`actors_of` opens another street."""
    cast = {actor.number: actor for actor in actors}
    highest = max(cast, default=0)
    for edit in edits:
        try:
            pool = cast.values() if edit.source is None else actors_of(Path(edit.source))
        except HgsError as error:
            raise edit.error("source", str(error)) from error
        actor = _chosen(pool, edit)
        if edit.copy or edit.source is not None:
            actor = replace(actor, number=(highest := highest + 1), track=None)
        cast[actor.number] = _changed(actor, edit, stage)
        if edit.remove:
            del cast[actor.number]
    return list(cast.values())
