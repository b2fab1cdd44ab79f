"""Giving each frame its time and its vehicle: which cameras are one rigid body, and which way that body faces."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.geometry.track import Track, turn_degrees
from hgs_nerfstudio.geometry.vehicle import Vehicle, level_axes
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.clocks import FRAME_INTERVAL, Clock
from hgs_nerfstudio.scene.frame import Frame, cameras_of, series_of
from hgs_nerfstudio.scene.sensors import MAX_RIG_SIZE

# Two cameras are one body if the pose of one from the other usually keeps within this many degrees, and within this
# share of their distance apart plus a step.
MAX_WOBBLE_DEGREES, MAX_WOBBLE_SHARE = 3.0, 0.2
# A camera is on a vehicle if at least this share of its travel lies along one level axis of its own.
MIN_STEADINESS = 0.5
# A drive goes both ways if the lesser way is at least this share of it.
MIN_REVERSING_SHARE = 0.05
# The cosine above which a camera looks along an axis.
LOOKING_ALONG = 0.5


class Member(NamedTuple):
    """One camera of a rig."""

    frames: list[Frame]
    times: np.ndarray
    mount: np.ndarray
    """[4, 4] its pose from the rig's first camera."""

    @property
    def view(self) -> np.ndarray:
        return self.mount[:3, 2]


class Rig:
    """Cameras that move with a first one."""

    def __init__(self, first: list[Frame]) -> None:
        self._track, self._clock = Track(cameras_of(first)), Clock(first)
        self._members = [Member(first, self._clock.times, np.eye(4))]

    def _first_poses_at(self, times: np.ndarray) -> np.ndarray:
        own = self._clock.times
        return self._track.poses_at(np.interp(times, own, np.arange(len(own))))

    def _covers(self, times: np.ndarray, leeway: float = 0.0) -> np.ndarray:
        return (times >= self._clock.times[0] - leeway) & (times <= self._clock.times[-1] + leeway)

    def take_in(self, series: list[Frame], metres_per_unit: float | None) -> bool:
        """Add a camera if it moves as one body with the first, and say whether it does."""
        times = self._clock.reading(Clock(series))
        # Cameras that fire in turn may have no frame within the span of a very short series.
        is_shared = self._covers(times) if self._covers(times).any() else self._covers(times, FRAME_INTERVAL / 2)
        if not is_shared.any() or not np.isfinite(times).all():
            return False
        mounts = np.linalg.inv(self._first_poses_at(times[is_shared])) @ Track(cameras_of(series)).poses[is_shared]
        rotation, position = Rotation.from_matrix(mounts[:, :3, :3]).mean().as_matrix(), np.median(mounts[:, :3, 3], 0)
        distance, wobble = np.linalg.norm(position), np.median(np.linalg.norm(mounts[:, :3, 3] - position, axis=1))
        is_rigid = (
            wobble <= MAX_WOBBLE_SHARE * (distance + self._track.typical_length)
            and np.median(turn_degrees(mounts[:, :3, :3], rotation)) < MAX_WOBBLE_DEGREES
        )
        if not is_rigid or distance * (metres_per_unit or 0) > MAX_RIG_SIZE:
            return False
        self._members.append(Member(series, times, pose_from(rotation, position)))
        return True

    def _front_by_name(self) -> np.ndarray:
        """Where cameras called front look, and those called back or rear do not. Zero if none is called so."""
        signs = [_facing_by_name(member.frames[0].sensor) for member in self._members]
        return unit(np.array(signs) @ np.stack([member.view for member in self._members]))

    def _axis_of_travel(self, up: np.ndarray) -> tuple[np.ndarray, float] | None:
        """The way that the rig mostly moves, and the share of its travel against that. None if it has none."""
        steps = self._track.bearings * np.where(self._track.is_jump, 0, self._track.lengths)[:, None]
        line = np.linalg.eigh(steps.T @ self._track.bearings)[1][:, -1]
        along = steps @ line
        total, distance = np.sign(along) @ steps, np.linalg.norm(steps, axis=1).sum()
        if not np.linalg.norm(np.cross(total, up)) > MIN_STEADINESS * distance:
            return None
        net_share = along.sum() / np.abs(along).sum()
        return unit(total) * (1 if net_share >= 0 else -1), (1 - abs(net_share)) / 2

    def _forward(self, up: np.ndarray) -> np.ndarray:
        """In the first camera's axes, as `up` is."""
        named, first_view = self._front_by_name(), self._members[0].view
        travel = self._axis_of_travel(up)
        if travel is None:
            if self._track.is_moving.sum() > 1:
                say(
                    f"The frames from {self._members[0].frames[0].name} on keep no bearing to their path, as cameras "
                    "on a vehicle would. Ahead is taken to be where each looks."
                )
            ahead = named if named.any() else first_view
            return ahead - (ahead @ up) * up
        axis, reversing_share = travel
        # A car that backs up keeps its front: the one that names give, or else the first camera's.
        hints = [named, first_view] if reversing_share > MIN_REVERSING_SHARE else [named]
        return next((axis * np.sign(axis @ hint) for hint in hints if abs(axis @ hint) > LOOKING_ALONG), axis)

    def settled_frames(self, world_up: np.ndarray) -> Iterator[Frame]:
        up = unit((world_up @ self._track.rotations).mean(0))
        forward = self._forward(up)
        lead = max(self._members, key=lambda member: round(member.view @ forward, 3))
        body = pose_from(level_axes(forward, up), lead.mount[:3, 3])
        path = self._track.poses @ body
        headings = unit(path[:-1, :3, 2] + path[1:, :3, 2])
        travelled = np.concatenate([[0], (np.diff(path[:, :3, 3], axis=0) * headings).sum(1).cumsum()])
        for frames, times, mount in self._members:
            # Before the first camera's first frame and after its last, each camera has only its own pose to go by.
            by_itself = Track(cameras_of(frames)).poses @ np.linalg.inv(mount)
            poses = np.where(self._covers(times)[:, None, None], self._first_poses_at(times), by_itself) @ body
            nearest = self._first_poses_at(times) @ body
            beyond = ((poses - nearest)[:, :3, 3] * nearest[:, :3, 2]).sum(1)
            distances = np.interp(times, self._clock.times, travelled) + beyond
            for frame, time, pose, distance in zip(frames, times, poses, distances, strict=True):
                yield replace(frame, timestamp=float(time), vehicle=Vehicle(pose, float(distance)))


def _facing_by_name(sensor: str) -> int:
    words = set(re.findall("[a-z]+", sensor.lower()))
    return bool(words & {"front", "forward"}) - bool(words & {"back", "rear"})


def _rigs(frames: Sequence[Frame], metres_per_unit: float | None) -> list[Rig]:
    by_traversal: dict[str, list[Rig]] = {}
    for series in sorted(series_of(frames).values(), key=len, reverse=True):
        rigs = by_traversal.setdefault(series[0].traversal, [])
        if not any(rig.take_in(series, metres_per_unit) for rig in rigs):
            rigs.append(Rig(series))
    return [rig for rigs in by_traversal.values() for rig in rigs]


def with_vehicles(frames: Sequence[Frame], metres_per_unit: float | None, up: np.ndarray | None = None) -> list[Frame]:
    """The frames, whose sensors are known, each with its time and vehicle. By default they show which way is up."""
    up = up_direction(cameras_of(frames)) if up is None else up
    settled = {frame.name: frame for rig in _rigs(frames, metres_per_unit) for frame in rig.settled_frames(up)}
    return [settled[frame.name] for frame in frames]
