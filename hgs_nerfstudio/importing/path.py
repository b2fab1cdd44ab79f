"""The camera's path and lens, fitted to every track at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from hgs_nerfstudio.geometry import bundle as bundles
from hgs_nerfstudio.geometry.bundle import FIXED, LENS_TERMS, POSE_TERMS, Bundle, Observations, Points, Prior
from hgs_nerfstudio.geometry.vehicle import level_axes
from hgs_nerfstudio.importing.optics import Optics
from hgs_nerfstudio.importing.steps import Steps
from hgs_nerfstudio.importing.tracking import Corners

# In keyframes. A longer track is cut up, or a far mountain would tie every frame to every other.
MIN_TRACK, MAX_TRACK = 3, 48
# In pixels: the error expected of a corner, round by round. After each, tracks that miss by OUTLIER times that go.
NOISES, OUTLIER, ITERATIONS = (2.0, 0.7, 0.35), 3.0, 12
GUESS_NOISE = 5.0
# The road's drop below the camera is judged from the nearest tracks that look down by at least this sine.
STEEP, NEAR_PERCENTILE = 0.04, 70
# A bonnet, or a car that keeps pace, seems to lie at least this many times as deep as the road. The horizon is
# uncertain by about HORIZON.
SUNK, HORIZON = 2.5, 0.005
# The standard deviation of the barrel distortion.
BARREL_PRIOR = 0.3
# A car's camera has about this field of view across its longer side, give or take this much in the logarithm of its
# focal length. The search keeps within FOV_RANGE.
USUAL_FOV, FOV_PRIOR, FOV_RANGE = 80.0, 0.35, (35.0, 150.0)
# Tracks err together, with a rolling shutter for one, so they count for this share of what their number suggests.
TRUST = 0.05
# The lens is judged on the stretch of this many keyframes that turns most, to within this share.
LENS_KEYFRAMES, LENS_TOLERANCE = 120, 0.01


class Fit(NamedTuple):
    bundle: Bundle
    seen: Observations
    """Of the tracks that fit."""
    optics: Optics

    @property
    def steps(self) -> Steps:
        return Steps.between(self.bundle.rotations, self.bundle.positions)


def _renumbered(seen: Observations) -> Observations:
    """Without short tracks, and with the rest counted from 0."""
    seen = seen.select(np.bincount(seen.points)[seen.points] >= MIN_TRACK)
    return seen._replace(points=np.unique(seen.points, return_inverse=True)[1])


def observations_of(corners: Sequence[Corners]) -> Observations:
    frames = np.repeat(np.arange(len(corners)), [len(frame.numbers) for frame in corners])
    numbers, pixels = map(np.concatenate, zip(*corners, strict=True))
    _, first, tracks = np.unique(numbers, return_index=True, return_inverse=True)
    parts = (frames - frames[first][tracks]) // MAX_TRACK
    points = np.unique(parts * len(first) + tracks, return_inverse=True)[1]
    return _renumbered(Observations(frames, points, pixels.astype(float)))


def _triangulated(steps: Steps, seen: Observations, optics: Optics) -> Bundle:
    """Each point lies on the ray that first saw it, where the later rays pass closest."""
    (rotations, positions), first = steps.poses(), np.unique(seen.points, return_index=True)[1]
    rays = np.einsum("nij,nj->ni", rotations[seen.frames], optics.rays(seen.pixels))
    anchors, directions = seen.frames[first], rays[first]
    by_nearness = np.cross(rays, positions[anchors[seen.points]] - positions[seen.frames])
    at_infinity = np.cross(rays, directions[seen.points])
    pull, stiffness = (np.bincount(seen.points, (by_nearness * term).sum(1)) for term in (-at_infinity, by_nearness))
    points = Points(anchors, directions, np.maximum(pull / (stiffness + 1e-12), 0))
    pinholes = np.tile([optics.focal, optics.focal, *optics.centre], (len(positions), 1))
    return Bundle(rotations, positions, pinholes, np.array([0, optics.barrel]), points)


def _lens_prior(bundle: Bundle) -> Prior:
    weights, first = np.array([1 / FIXED, 1 / BARREL_PRIOR]), POSE_TERMS * len(bundle.positions)
    slopes = sparse.diags_array(weights, offsets=first, shape=(LENS_TERMS, first + LENS_TERMS))
    return Prior(weights * bundle.lens, slopes.tocsr())


def _fits(bundle: Bundle, seen: Observations, noise: float) -> np.ndarray:
    count = len(bundle.points.nearness)
    squares = np.bincount(seen.points, bundles.misses_of(bundle, seen) ** 2, count)
    return squares < (OUTLIER * noise) ** 2 * np.bincount(seen.points, minlength=count)


def _descents(bundle: Bundle) -> np.ndarray:
    """The sine of the angle by which each point lies below the horizon."""
    down = level_axes(Steps.between(bundle.rotations, bundle.positions).heading, np.array([0, -1, 0]))[:, 1]
    return (bundle.points.directions * (bundle.rotations[bundle.points.anchors] @ down)).sum(1)


def road_drop(bundle: Bundle, seen: Observations, noise: float = NOISES[-1]) -> float:
    """Roughly how far the road lies below the camera; 0 if nothing near it was tracked."""
    descents, nearness = _descents(bundle), bundle.points.nearness
    is_low = (
        _fits(bundle, seen, noise) & (descents > STEEP) & (nearness > max(np.percentile(nearness, NEAR_PERCENTILE), 0))
    )
    return float(np.median(descents[is_low] / nearness[is_low])) if is_low.any() else 0.0


def _is_static(bundle: Bundle, seen: Observations, noise: float) -> np.ndarray:
    """For each point: whether it fits its track, and is not beneath the road."""
    drop = road_drop(bundle, seen, noise)
    is_sunk = SUNK * drop * bundle.points.nearness < _descents(bundle).clip(0) - HORIZON
    return _fits(bundle, seen, noise) & ~(is_sunk & bool(drop))


def fit_path(steps: Steps, seen: Observations, optics: Optics) -> Fit:
    """With the focal length as it is."""
    bundle = _triangulated(steps, seen, optics)
    seen = seen.select(_is_static(bundle, seen, GUESS_NOISE)[seen.points])
    for noise in NOISES:
        bundle = bundles.adjust(bundle, seen, _lens_prior, ITERATIONS, noise)
        seen = seen.select(_is_static(bundle, seen, noise)[seen.points])
    return Fit(bundle, seen, optics._replace(barrel=float(bundle.lens[1])))


def usual_optics(size: tuple[int, int]) -> Optics:
    return Optics(size, max(size) / 2 / np.tan(np.radians(USUAL_FOV / 2)))


def _liveliest_stretch(fit: Fit) -> tuple[Steps, Observations]:
    steps, count = fit.steps, min(LENS_KEYFRAMES, len(fit.bundle.positions)) - 1
    first = int(np.convolve(np.linalg.norm(steps.turns[:, :2], axis=1), np.ones(count), "valid").argmax())
    seen = fit.seen._replace(frames=fit.seen.frames - first)
    within = (seen.frames >= 0) & (seen.frames <= count)
    return Steps(*(column[first : first + count] for column in steps)), _renumbered(seen.select(within))


def best_zoom(fit: Fit) -> tuple[float, float]:
    """The factor on the focal length that fits best, and its standard deviation as a share.

    Only turns and bumps tell it, and so faintly that an adjuster would creep. So whole lenses are tried in turn.
    """
    steps, seen = _liveliest_stretch(fit)
    sideways = fit.optics._replace(size=(max(fit.optics.size), min(fit.optics.size)))
    usual, noise = np.log(sideways.zoom_to(USUAL_FOV)), NOISES[-1]

    def cost(log_zoom: float) -> float:
        zoom = np.exp(log_zoom)
        start = _triangulated(steps.zoomed(zoom), seen, fit.optics.zoomed(zoom))
        misses = bundles.misses_of(bundles.adjust(start, seen, _lens_prior, ITERATIONS, noise), seen)
        return TRUST * bundles.robust_cost(misses, noise) + ((log_zoom - usual) / FOV_PRIOR) ** 2

    bounds = [np.log(sideways.zoom_to(fov)) for fov in FOV_RANGE[::-1]]
    best = minimize_scalar(cost, bounds=bounds, method="bounded", options={"xatol": LENS_TOLERANCE})
    rise = max(cost(best.x + FOV_PRIOR) - best.fun, 1)
    return float(np.exp(best.x)), float(FOV_PRIOR / np.sqrt(rise))
