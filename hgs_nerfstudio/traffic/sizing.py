"""A box around a placed body. What its spots do not show is taken from a usual car or cyclist."""

from collections.abc import Sequence

import numpy as np

from hgs_nerfstudio.geometry.poses import pose_from, unit
from hgs_nerfstudio.traffic.body import CAR, CYCLIST
from hgs_nerfstudio.traffic.placing import Placed
from hgs_nerfstudio.traffic.spots import Spots, rays_through
from hgs_nerfstudio.traffic.tracks import Candidate
from hgs_nerfstudio.traffic.trail import MIN_SPOTS, Trail
from hgs_nerfstudio.traffic.trajectory import UP, Trajectory

# In metres. Lower spots may be its shadow's, and a body reaches this far beyond its outermost.
SHADOW, BEYOND = 0.3, 0.08
# This share of the spots at either end are strays.
STRAYS = 0.03
# It is a vehicle if its spots span this length or this width. None is larger than LARGEST.
VEHICLE_SPAN, LARGEST = np.array([2.6, 1.1]), np.array([16.0, 2.6, 4.0])
# Only a vehicle this wide is taller than a VAN.
LORRY_WIDTH, VAN = 2.2, 2.2
# Spots that span this share of a side show both of its ends.
BOTH_ENDS = 0.7
# A spot goes along with the body if its height on it has this standard deviation in metres, for this many seconds.
GOES_ALONG, FOR_SECONDS = 0.03, 1.0


def _heights_on_it(body: Placed, trail: Trail, every: Sequence[Spots], half_width: float) -> np.ndarray:
    """Of the spots that go along with it. Near the horizon those pass for the far distance, and were not grouped."""
    middle, rows = np.median(body.points, axis=0), []
    for frame, own, pose in zip(trail.frames, every, body.poses, strict=True):
        offset = pose[:3, :3] @ middle + pose[:3, 3] - frame.camera.position
        rays, towards = rays_through(frame.camera, own.pixels), unit(offset * [1, 1, 0])
        points = frame.camera.position + rays * (offset @ towards / (rays @ towards))[:, None] - pose[:3, 3]
        across = (points - pose[:3, :3] @ middle) @ np.cross(towards, UP)
        rows.append(np.c_[own.numbers, np.full(len(rays), frame.time), across, points[:, 2]])
    seen = np.vstack(rows)
    seen = seen[np.argsort(seen[:, 0], kind="stable")]
    heights = []
    for spot in np.split(seen[:, 1:], np.flatnonzero(np.diff(seen[:, 0])) + 1):
        times, across, up = spot.T
        if np.ptp(times) >= FOR_SECONDS and np.abs(across).max() < half_width and up.std() < GOES_ALONG:
            heights.append(up.mean())
    return np.array(heights)


def _measured(body: Placed, trail: Trail, every: Sequence[Spots]) -> tuple[np.ndarray, np.ndarray] | None:
    """Its size, and the middle of its floor."""
    points = body.points[body.points[:, 2] > SHADOW]
    if len(points) < MIN_SPOTS:
        return None
    low, high = np.quantile(points, [STRAYS, 1 - STRAYS], axis=0) + np.array([[-BEYOND], [BEYOND]])
    if not ((high - low)[:2] > VEHICLE_SPAN).any():
        return CYCLIST, (low + high) / 2 * [1, 1, 0]
    size = (high - low).clip(CAR, LARGEST)
    top = np.quantile(np.r_[points[:, 2], _heights_on_it(body, trail, every, size[1] / 2)], 1 - STRAYS) + BEYOND
    size[2] = np.clip(top, CAR[2], LARGEST[2] if size[1] > LORRY_WIDTH else VAN)
    eyes = [
        (frame.camera.position - pose[:3, 3]) @ pose[:3, :3]
        for frame, pose in zip(trail.frames, body.poses, strict=True)
    ]
    behind_its_face = np.where(np.mean(eyes, axis=0) < 0, low + size / 2, high - size / 2)
    return size, np.where(high - low > BOTH_ENDS * size, (low + high) / 2, behind_its_face) * [1, 1, 0]


def boxed(body: Placed, trail: Trail, every: Sequence[Spots]) -> Candidate | None:
    """None if it is flat, like a shadow. `every` holds all the spots of the trail's frames."""
    measured = _measured(body, trail, every) if body.size is None else (body.size, np.zeros(3))
    if measured is None:
        return None
    size, floor = measured
    poses = body.poses @ pose_from(np.eye(3), floor + UP * size[2] / 2)
    return Candidate(size, Trajectory(trail.times, poses).smoothed())
