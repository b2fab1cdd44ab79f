"""Fitting a rigid body that drives on the ground to a trail. One camera cannot tell its scale, but its foot can."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import least_squares

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.traffic.body import CAR, HULL
from hgs_nerfstudio.traffic.spots import rays_through
from hgs_nerfstudio.traffic.trail import Trail
from hgs_nerfstudio.traffic.trajectory import UP, poses_from, standing

# The longest-lived spots are used: this many for each second.
SPOTS_A_SECOND, FEWEST_SPOTS = 15, 40
# Standard deviations. In radians: of a spot, and of an outline.
SPOT, OUTLINE = 1.5e-3, 1.5e-3
# In metres, seconds and radians: of acceleration, of that of its heading, of its speed sideways, and of its height.
ACCELERATION, SWERVE, SKID, BOUNCE = 4.0, 0.6, 0.4, 0.06
# Of its heading from the first guess, and of a spot's place in its frame.
HEADING, SPREAD = 1.0, np.array([1.5, 1.0, 2.0])
# Of the logarithms of its sides from a car's.
SIZE = np.array([0.1, 0.06, 0.2])
# With no outline, this share of its spots are the lowest, and are this high, give or take so much.
LOWEST_SHARE, LOWEST, LOWEST_ERROR = 0.06, 0.12, 0.03
# In metres a second. What is slower is taken to point along the road.
WALKING = 1.5
# Solving ends after so many steps, or at one that lowers the cost by less than this share.
EVALUATIONS, SETTLED = 30, 1e-3


class Placed(NamedTuple):
    poses: np.ndarray
    """[T, 4, 4] of a frame on the ground beneath it"""
    points: np.ndarray
    """[N, 3] its spots, in that frame"""
    size: np.ndarray | None
    """If outlines have shown it. The frame is then beneath its middle."""
    error: float
    """The spots' median, in radians."""
    outline_error: float
    """That of its outline's worst side, likewise."""


def _first_headings(trail: Trail, places: np.ndarray) -> np.ndarray:
    """The camera's own, turned as its way as a whole is."""
    road = np.unwrap([np.arctan2(*frame.vehicle.heading[1::-1]) for frame in trail.frames])
    velocity = (np.gradient(places[:, :2] @ [1, 1j], trail.times) * np.exp(-1j * road)).mean()
    return road + np.angle(velocity) * (abs(velocity) > WALKING)


class _Problem:
    """Its unknowns: for each frame x, y, height and heading; each spot's place; and the logarithms of its size."""

    def __init__(self, trail: Trail, places: np.ndarray, ground: Ground) -> None:
        self._ground, self._times, self._level = ground, trail.times, places[:, 2]
        cameras = [frame.camera for frame in trail.frames]
        self._eyes, self._axes = (
            np.stack([own.position for own in cameras]),
            np.stack([own.rotation for own in cameras]),
        )
        frames = np.repeat(np.arange(len(cameras)), [len(own.numbers) for own in trail.spots])
        numbers = np.concatenate([own.numbers for own in trail.spots])
        known, lives = np.unique(numbers, return_counts=True)
        used = known[np.argsort(-lives, kind="stable")[: FEWEST_SPOTS + int(SPOTS_A_SECOND * np.ptp(self._times))]]
        is_used = np.isin(numbers, used)
        self._frames, self._spots = frames[is_used], np.unique(numbers[is_used], return_inverse=True)[1]
        rays = np.vstack([rays_through(own, spots.pixels) for own, spots in zip(cameras, trail.spots, strict=True)])[
            is_used
        ]
        self._seen = self._tangents(self._eyes[self._frames] + rays, self._frames)
        lenses = np.array([[own.cx, own.cy, own.fx, own.fy] for own in cameras])
        self._outlines = (trail.outlines - np.tile(lenses[:, :2], 2)) / np.tile(lenses[:, 2:], 2)
        self.has_outlines = np.isfinite(self._outlines[:, 3]).sum() > 2
        self._headings, self.lowest = _first_headings(trail, places), np.zeros(0, int)
        path = np.c_[places[:, :2], np.zeros(len(places)), self._headings]
        depths = ((places - self._eyes) * self._axes[..., 2]).sum(1)[self._frames, None]
        self.stand(path)
        poses = self.poses(path)[self._frames]
        lifted = np.einsum("ni,nij->nj", self._eyes[self._frames] + rays * depths - poses[:, :3, 3], poses[:, :3, :3])
        points = np.stack([np.bincount(self._spots, axis) for axis in lifted.T], 1) / np.bincount(self._spots)[:, None]
        self.start = np.r_[path.ravel(), points.ravel(), np.zeros(3)]

    def unpacked(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        path, points, sides = np.split(values, [4 * len(self._times), -3])
        return path.reshape(-1, 4), points.reshape(-1, 3), sides

    def stand(self, path: np.ndarray) -> None:
        """From now on, the ground in each frame is the plane that it has there."""
        headings = np.c_[np.cos(path[:, 3]), np.sin(path[:, 3]), np.zeros(len(path))]
        self._floors = standing(self._ground, np.c_[path[:, :2], self._level], headings, CAR * [1, 1, 0])

    def poses(self, path: np.ndarray) -> np.ndarray:
        origins, up = self._floors[:, :3, 3], self._floors[:, :3, 2]
        rises = path[:, 2] - ((path[:, :2] - origins[:, :2]) * up[:, :2]).sum(1) / up[:, 2]
        left = unit(np.cross(up, np.c_[np.cos(path[:, 3]), np.sin(path[:, 3]), np.zeros(len(path))]))
        return poses_from(np.stack([np.cross(left, up), left, up], axis=-1), np.c_[path[:, :2], origins[:, 2] + rises])

    def _tangents(self, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
        local = np.einsum("ni,nij->nj", points - self._eyes[frames], self._axes[frames])
        return local[:, :2] / local[:, 2:].clip(0.3)

    def _shown(self, poses: np.ndarray, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self._tangents(np.einsum("nij,nj->ni", poses[frames, :3, :3], points) + poses[frames, :3, 3], frames)

    def spot_errors(self, poses: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self._shown(poses, points[self._spots], self._frames) - self._seen

    def outline_errors(self, poses: np.ndarray, size: np.ndarray) -> np.ndarray:
        frames = np.repeat(np.arange(len(poses)), len(HULL))
        corners = self._shown(poses, np.tile(HULL * size, (len(poses), 1)), frames).reshape(len(poses), -1, 2)
        return np.nan_to_num(np.hstack([corners.min(1), corners.max(1)]) - self._outlines)

    def terms(self, values: np.ndarray) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        """Rows of errors in standard deviations, each with the unknowns that its rows depend on."""
        (path, points, sides), (on_path, on_points, on_sides) = map(self.unpacked, (values, np.arange(len(values))))
        poses, intervals = self.poses(path), np.diff(self._times)[:, None]
        speeds = np.diff(path, axis=0) / intervals
        changes = np.diff(speeds, axis=0) / (intervals[1:] + intervals[:-1]) * 2
        middles = (path[1:, 3] + path[:-1, 3]) / 2
        skids = speeds[:, 1] * np.cos(middles) - speeds[:, 0] * np.sin(middles)
        return [
            (self.spot_errors(poses, points) / SPOT, [on_path[self._frames], on_points[self._spots]]),
            (self.outline_errors(poses, CAR * np.exp(sides)) / OUTLINE, [on_path, np.tile(on_sides, (len(path), 1))]),
            (changes / [ACCELERATION, ACCELERATION, ACCELERATION, SWERVE], [on_path[:-2], on_path[1:-1], on_path[2:]]),
            (skids[:, None] / SKID, [on_path[:-1], on_path[1:]]),
            (np.c_[path[:, 2] / BOUNCE, (path[:, 3] - self._headings) / HEADING], [on_path]),
            ((points - UP) / SPREAD, [on_points]),
            ((points[self.lowest, 2:] - LOWEST) / LOWEST_ERROR, [on_points[self.lowest]]),
            # An outline is wrong in the same way in every frame, so this counts in each too.
            (np.tile(sides / SIZE, (len(path), 1)), [np.tile(on_sides, (len(path), 1))]),
        ]

    def solved(self, values: np.ndarray) -> np.ndarray:
        def dependence(errors: np.ndarray, unknowns: list[np.ndarray]) -> sparse.csr_array:
            columns = np.repeat(np.hstack(unknowns), errors.shape[1], axis=0)
            starts = columns.shape[1] * np.arange(len(columns) + 1)
            return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(columns), len(values)))

        pattern = sparse.vstack([dependence(*term) for term in self.terms(values)])
        return least_squares(
            lambda tried: np.concatenate([errors.ravel() for errors, _ in self.terms(tried)]),
            values,
            jac_sparsity=pattern,
            loss="soft_l1",
            x_scale="jac",
            max_nfev=EVALUATIONS,
            ftol=SETTLED,
        ).x


def placed(trail: Trail, places: np.ndarray, ground: Ground) -> Placed:
    """`places` are a first guess."""
    problem = _Problem(trail, places, ground)
    values = problem.start
    for _ in range(2):
        path, points, _ = problem.unpacked(values)
        problem.stand(path)
        problem.lowest = points[:, 2].argsort()[: 0 if problem.has_outlines else 1 + int(LOWEST_SHARE * len(points))]
        values = problem.solved(values)
    path, points, sides = problem.unpacked(values)
    poses = problem.poses(path)
    error = float(np.median(np.linalg.norm(problem.spot_errors(poses, points), axis=1)))
    if not problem.has_outlines:
        return Placed(poses, points, None, error, 0.0)
    misses = np.abs(problem.outline_errors(poses, CAR * np.exp(sides))).max(1)
    return Placed(poses, points, CAR * np.exp(sides), error, float(np.median(misses[misses > 0])))
