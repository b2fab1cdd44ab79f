"""One cast of actors. What drives through several stretches was fitted in each, and becomes one actor again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hgs_nerfstudio.geometry.poses import interpolate
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.trajectory import Trajectory, even_times

# With no track to tell by, two are one if their middles are usually within this share of the longer one's length.
SAME_PLACE = 0.6


def _shared_span(first: Actor, second: Actor) -> tuple[float, float]:
    """It ends before it starts if they are never both in the street."""
    starts, ends = np.stack([actor.trajectory.times[[0, -1]] for actor in (first, second)], axis=1)
    return starts.max(), ends.min()


def _gap(first: Actor, second: Actor) -> float:
    """In lengths: 0 for one track, and infinite if they cannot be one."""
    start, end = _shared_span(first, second)
    if first.track is not None or second.track is not None or end < start:
        return 0 if first.track is not None and first.track == second.track else np.inf
    here, there = (actor.trajectory.at(even_times(start, end)).positions for actor in (first, second))
    return float(np.median(np.linalg.norm(here - there, axis=1))) / max(first.size[0], second.size[0])


def _merged(first: Actor, second: Actor) -> Actor:
    """It passes from one's way to the other's while both have it, and looks as the one that was seen in more detail."""
    early = min(first, second, key=lambda actor: actor.trajectory.times[0])
    late = max(first, second, key=lambda actor: actor.trajectory.times[-1])
    (start, end), ways = _shared_span(first, second), (early.trajectory, late.trajectory)
    shared = even_times(start, end) if end > start else np.zeros(0)
    before, after = ways[0].times[ways[0].times < start], ways[1].times[ways[1].times > end]
    times = np.r_[before, shared, after]
    shares = np.r_[np.zeros(len(before)), np.linspace(0, 1, len(shared)), np.ones(len(after))]
    poses = [
        interpolate(ways[0].pose_at(time), ways[1].pose_at(time), share)
        for time, share in zip(times, shares, strict=True)
    ]
    lights = early.lights_at(times) + shares[:, None] * (late.lights_at(times) - early.lights_at(times))
    finer = max(first, second, key=lambda actor: len(actor.gaussians.means))
    return replace(finer, trajectory=Trajectory(times, np.stack(poses)), lights=lights)


def shared_cast(casts: Sequence[Sequence[Actor]]) -> list[Actor]:
    """From each stretch's actors. They are numbered anew, in the order that they appear."""
    actors: list[Actor] = []
    for cast in casts:
        # Two actors of one stretch are two things.
        free = list(range(len(actors)))
        for actor in cast:
            gaps = {index: _gap(actors[index], actor) for index in free}
            if gaps and gaps[same := min(gaps, key=gaps.__getitem__)] < SAME_PLACE:
                actors[same] = _merged(actors[same], actor)
                free.remove(same)
            else:
                actors.append(actor)
    in_order = sorted(actors, key=lambda actor: actor.trajectory.times[0])
    return [replace(actor, number=number) for number, actor in enumerate(in_order, 1)]
