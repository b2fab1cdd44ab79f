"""From a scene's tracks, or else from its masks, to the actors that training starts with."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.traffic import sides
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.body import body_of
from hgs_nerfstudio.traffic.finding import found_candidates
from hgs_nerfstudio.traffic.tracks import Candidate, labelled_candidates
from hgs_nerfstudio.traffic.trajectory import Trajectory

# An actor must be this many pixels tall, in this many training frames.
MIN_PIXELS, MIN_FRAMES = 8, 3
MOST_WITNESSES = 24
# As shares of the street's budget of Gaussians: the most for one actor, and for all.
ONE_SHARE, ALL_SHARE = 0.04, 0.4
CACHED_PHOTOGRAPHS = 32


def witnesses(size: np.ndarray, trajectory: Trajectory, frames: Sequence[Frame]) -> list[Frame]:
    """An even sample of the frames that show enough of it."""

    def shows(frame: Frame) -> bool:
        if frame.time is None or not trajectory.covers(frame.time):
            return False
        window = Box(trajectory.pose_at(frame.time), size).window(frame.camera)
        return window is not None and window.rows.stop - window.rows.start >= MIN_PIXELS

    showing = list(filter(shows, frames))
    return showing[:: len(showing) // MOST_WITNESSES + 1]


def _actor(number: int, candidate: Candidate, seen_in: Sequence[Frame], budget: int) -> Actor:
    size, trajectory = candidate.size, candidate.trajectory
    cameras = np.stack([Box(trajectory.pose_at(f.time or 0), size).local(f.camera.position) for f in seen_in])
    pixels = np.linalg.norm(cameras, axis=1) / [frame.camera.fx for frame in seen_in]
    gaussians, lights = body_of(candidate, float(pixels.min()), budget), np.ones((len(trajectory.times), 3))
    return Actor(number, candidate.kind, candidate.track, size, trajectory, lights, gaussians, unit(cameras))


def cast_actors(
    given: Scene, frames: Sequence[Frame], ground: Ground | None, with_lidar: bool, budget: int, device: torch.device
) -> list[Actor]:
    """`frames` are the training frames as adjusted, and `budget` is the street's."""
    if given.tracks:
        candidates, unplaced = list(labelled_candidates(given, frames, with_lidar)), 0
    else:
        candidates, unplaced = found_candidates(frames, ground)
    seen = [(own, witnesses(own.size, own.trajectory, frames)) for own in candidates]
    cast = [(own, seen_in) for own, seen_in in seen if len(seen_in) >= MIN_FRAMES]
    each, actors = int(budget * min(ONE_SHARE, ALL_SHARE / max(1, len(cast)))), []
    photograph = lru_cache(CACHED_PHOTOGRAPHS)(lambda frame: images.to_tensor(frame.load().rgb))
    for number, (candidate, seen_in) in enumerate(cast, 1):
        actors.append(_actor(number, candidate, seen_in, max(1, each)).to(device))
        sides.paint(actors[-1], seen_in, photograph)
        sides.complete(actors[-1], seen_in)
    if total := len(candidates) + unplaced:
        source = "labelled tracks that move" if given.tracks else "tracks in the masks"
        say(
            f"Of {total} {source}, {len(actors)} become actors. {total - len(actors)} are too brief, small or erratic, "
            "and stay masked out."
        )
    return actors
