"""Bundle adjustment with priors on the poses and the lens, which COLMAP's adjuster does not take.

Points are held by their inverse distance, because most of what a car sees is too far for a position to be known.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import unit

# A pose changes by a turn and then a shift, both in the world's axes. The lens's terms come after all of those.
POSE_TERMS, LENS_TERMS = 6, 2
# The standard deviation that holds a term of the lens as it is.
FIXED = 1e-5
# A point is out of sight if it lies further than this from the camera's axis, as a cosine.
MIN_AHEAD = 0.05
# What an observation that is out of sight costs, as a miss in pixels.
LOST_MISS = 30.0
MIN_DAMPING, MAX_DAMPING = 1e-9, 1.0
# Adjusting ends when a step lowers the cost by less than this share.
SETTLED = 2e-3


class Observations(NamedTuple):
    frames: np.ndarray
    points: np.ndarray
    pixels: np.ndarray

    def select(self, rows: np.ndarray) -> "Observations":
        return Observations(*(column[rows] for column in self))


class Points(NamedTuple):
    """Each lies at direction / nearness from its anchor, which is the number of a frame that saw it."""

    anchors: np.ndarray
    directions: np.ndarray
    nearness: np.ndarray


class Bundle(NamedTuple):
    rotations: np.ndarray
    positions: np.ndarray
    pinholes: np.ndarray
    """[N, 4] fx, fy, cx and cy"""
    lens: np.ndarray
    """What all frames share: the logarithm of a factor on their focal lengths, and their barrel distortion."""
    points: Points


class Prior(NamedTuple):
    """Misses in standard deviations, and their slopes by every term of the poses and the lens."""

    misses: np.ndarray
    slopes: sparse.csr_array


def barrel_shrinkage(squared_tangents: np.ndarray, barrel: float) -> np.ndarray:
    """One number takes a lens from a pinhole, at 0, to about a fisheye, at 2/3."""
    return np.maximum(1 + barrel * squared_tangents, 0.1) ** -0.5


class _Sightings:
    """Where a bundle puts each observed point."""

    def __init__(self, bundle: Bundle, seen: Observations) -> None:
        self._bundle, self._seen = bundle, seen
        anchors, directions, self._nearness = (column[seen.points] for column in bundle.points)
        self._baselines = bundle.positions[anchors] - bundle.positions[seen.frames]
        self._rays = directions + self._nearness[:, None] * self._baselines
        self._axes = bundle.rotations[seen.frames].transpose(0, 2, 1)
        local = np.einsum("nij,nj->ni", self._axes, self._rays)
        self.is_ahead = local[:, 2] > MIN_AHEAD * np.linalg.norm(local, axis=1)
        self._depths = np.where(self.is_ahead, local[:, 2], 1)[:, None]
        self._tangents = local[:, :2] / self._depths
        self._squared_tangents = self._tangents[:, :1] ** 2 + self._tangents[:, 1:] ** 2
        self._shrinkage = barrel_shrinkage(self._squared_tangents, bundle.lens[1])
        pinholes = bundle.pinholes[seen.frames]
        self._magnification = pinholes[:, :2] * np.exp(bundle.lens[0]) * self._shrinkage
        self.residuals = self._magnification * self._tangents + pinholes[:, 2:] - seen.pixels
        self.misses = np.where(self.is_ahead, np.linalg.norm(self.residuals, axis=1), LOST_MISS)

    @cached_property
    def _by_ray(self) -> np.ndarray:
        tangents, bending = self._tangents[..., None], self._bundle.lens[1] * self._shrinkage[..., None] ** 2
        slopes = (self._axes[:, :2] - tangents * self._axes[:, 2:]) / self._depths[..., None]
        slopes -= bending * tangents * (tangents[:, :1] * slopes[:, :1] + tangents[:, 1:] * slopes[:, 1:])
        return slopes * self._magnification[..., None]

    def by_camera(self) -> np.ndarray:
        """[K, 2, terms] the slopes of each residual by its pose and by the lens."""
        by_turn, by_shift = np.cross(self._by_ray, self._rays[:, None]), -self._by_ray * self._nearness[:, None, None]
        by_zoom = self._magnification * self._tangents
        return np.dstack([by_turn, by_shift, by_zoom, -0.5 * by_zoom * self._shrinkage**2 * self._squared_tangents])

    def by_point(self) -> np.ndarray:
        return self._by_ray @ np.dstack([_sideways(self._bundle.points.directions)[self._seen.points], self._baselines])


def misses_of(bundle: Bundle, seen: Observations) -> np.ndarray:
    """In pixels."""
    return _Sightings(bundle, seen).misses


def robust_cost(misses: np.ndarray, noise: float) -> float:
    return float(np.log1p((misses / noise) ** 2).sum())


def _sideways(directions: np.ndarray) -> np.ndarray:
    """[M, 3, 2] two axes square to each direction."""
    first = unit(np.cross(directions, np.eye(3)[np.abs(directions).argmin(1)]))
    return np.dstack([first, np.cross(directions, first)])


def block_rows(blocks: np.ndarray, columns: np.ndarray, count: int) -> sparse.bsr_array:
    """A matrix with one block in each row of blocks."""
    shape = len(blocks) * blocks.shape[1], count * blocks.shape[2]
    return sparse.bsr_array((blocks, columns, np.arange(len(blocks) + 1)), shape)


def _summed(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)), (count, len(groups)))
    return (members @ values.reshape(len(values), -1)).reshape(count, *values.shape[1:])


class _PointEquations:
    """Gauss-Newton for each point alone, in axes where it has unit stiffness."""

    def __init__(self, points: Points, seen: Observations, sightings: _Sightings, weights: np.ndarray) -> None:
        self._points, count = points, len(points.nearness)
        by_point = sightings.by_point() * weights[:, None, None]
        rows = by_point.transpose(0, 2, 1)
        stiffness = _summed(rows @ by_point, seen.points, count)
        # A point dead ahead shows no parallax, whatever its distance.
        stiffness += np.eye(3) * (1e-9 + 1e-10 * np.trace(stiffness, axis1=1, axis2=2))[:, None, None]
        self._slack = np.linalg.inv(np.linalg.cholesky(stiffness))
        self.rows = self._slack[seen.points] @ rows
        self.residuals = (sightings.residuals * weights[:, None])[..., None]
        self.pull = _summed(self.rows @ self.residuals, seen.points, count).ravel()

    def solved(self) -> Points:
        steps = -np.einsum("nji,nj->ni", self._slack, self.pull.reshape(-1, 3))
        anchors, directions, nearness = self._points
        aside = np.einsum("nij,nj->ni", _sideways(directions), steps[:, :2])
        return Points(anchors, unit(directions + aside), nearness + steps[:, 2])


def _camera_equations(
    bundle: Bundle, seen: Observations, sightings: _Sightings, weights: np.ndarray
) -> tuple[sparse.sparray, np.ndarray]:
    """Gauss-Newton's system and pull, with the points eliminated by the Schur complement."""
    frames, count = len(bundle.positions), len(bundle.points.nearness)
    points, by_camera = (
        _PointEquations(bundle.points, seen, sightings, weights),
        sightings.by_camera() * weights[:, None, None],
    )
    coupling, order = points.rows @ by_camera, np.argsort(seen.points, kind="stable")
    starts = np.searchsorted(seen.points[order], np.arange(count + 1))
    with_poses = sparse.bsr_array(
        (coupling[order, :, :POSE_TERMS], seen.frames[order], starts), (3 * count, POSE_TERMS * frames)
    )
    with_lens = _summed(coupling[..., POSE_TERMS:], seen.points, count).reshape(-1, LENS_TERMS)
    own = _summed(by_camera.transpose(0, 2, 1) @ np.dstack([by_camera, points.residuals]), seen.frames, frames)
    poses, lens, from_points = own[:, :POSE_TERMS], own[:, POSE_TERMS:].sum(0), with_poses.T
    of_poses = block_rows(poses[..., :POSE_TERMS], np.arange(frames), frames) - from_points @ with_poses
    across = poses[..., POSE_TERMS:-1].reshape(-1, LENS_TERMS) - from_points @ with_lens
    of_lens = lens[:, POSE_TERMS:-1] - with_lens.T @ with_lens
    pulls = poses[..., -1].ravel() - from_points @ points.pull, lens[:, -1] - with_lens.T @ points.pull
    return sparse.block_array([[of_poses, across], [across.T, of_lens]]), np.concatenate(pulls)


def _stepped(bundle: Bundle, step: np.ndarray, seen: Observations, weights: np.ndarray) -> Bundle:
    """The points go with their anchors, and are then fitted afresh, which keeps a long step true."""
    turns, shifts = np.hsplit(step[:-LENS_TERMS].reshape(-1, POSE_TERMS), 2)
    changes, points = Rotation.from_rotvec(turns).as_matrix(), bundle.points
    points = points._replace(directions=np.einsum("nij,nj->ni", changes[points.anchors], points.directions))
    moved = Bundle(
        changes @ bundle.rotations, bundle.positions + shifts, bundle.pinholes, bundle.lens + step[-LENS_TERMS:], points
    )
    sightings = _Sightings(moved, seen)
    return moved._replace(points=_PointEquations(points, seen, sightings, weights * sightings.is_ahead).solved())


def adjust(
    bundle: Bundle, seen: Observations, prior: Callable[[Bundle], Prior], iterations: int, noise: float = 1.0
) -> Bundle:
    """Levenberg-Marquardt under a Cauchy loss. `noise` is a good observation's error in pixels."""

    def assessed(state: Bundle) -> tuple[float, _Sightings, Prior]:
        sightings, held = _Sightings(state, seen), prior(state)
        return robust_cost(sightings.misses, noise) + held.misses @ held.misses, sightings, held

    (cost, sightings, held), damping = assessed(bundle), MIN_DAMPING
    for _ in range(iterations):
        weights = sightings.is_ahead / np.hypot(noise, sightings.misses)
        system, pull = _camera_equations(bundle, seen, sightings, weights)
        system, pull = system + held.slopes.T @ held.slopes, pull + held.slopes.T @ held.misses
        while True:
            damped = system + sparse.diags_array(damping * system.diagonal() + 1e-9)
            trial = _stepped(bundle, -spsolve(damped.tocsc(), pull, permc_spec="NATURAL"), seen, weights)
            new_cost, sightings, held = assessed(trial)
            if new_cost < cost:
                break
            if (damping := 100 * damping) > MAX_DAMPING:
                return bundle
        bundle, gain, cost, damping = trial, 1 - new_cost / cost, new_cost, max(damping / 10, MIN_DAMPING)
        if gain < SETTLED:
            break
    return bundle
