"""Shifting a drive's poses until its sweeps lie on each other. Lengths here are in metres.

GPS drifts by a tenth of the way over a few metres. Pictures alone cannot tell that from a change of scale, so stereo
would disagree with the lidar. An IMU's turns are good, and are left to bundle adjustment.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.sweeps import Sweep
from hgs_nerfstudio.seeding.lidar import Lidar

# Sweeps at least SPACING apart are each matched with the last few before them.
SPACING, PARTNERS = 0.7, 3
# A sweep is thinned to a point a VOXEL, within REACH of the lidar.
VOXEL, REACH, MIN_POINTS = 0.2, 40.0, 200
# A point is on a plane if its NEIGHBOURS spread across it by less than this share of their lesser spread along it, and
# that is at least this share of their greater one: one beam's line of returns has no normal.
NEIGHBOURS, MAX_THICKNESS, MIN_WIDTH = 16, 0.3, 0.25
# Points match within MAX_GAP. Round by round, those this far from their plane lose half of their say.
MAX_GAP, TOLERANCES = 0.6, (0.2, 0.1, 0.1, 0.05, 0.05, 0.03, 0.03, 0.03)
# A direction that less than this share of the planes face is not measured, as along a bare highway.
MIN_FACING = 0.01
# Standard deviations: of a match along a direction that every plane faces, and of a given step and a given place.
MATCH_ERROR, STEP_ERROR, PLACE_ERROR = 0.005, 0.2, 2.0
# Poses are kept as given unless a typical match shifts its sweep by this much.
WORTHWHILE = 0.02


class Planes(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    tree: KDTree


class Match(NamedTuple):
    first: int
    second: int
    shift: np.ndarray
    """Of the second sweep onto the first."""
    stiffness: np.ndarray
    """[3, 3] the inverse of its covariance"""


def _planes(lidar: Lidar, sweep: Sweep) -> Planes | None:
    scan = lidar.scan(sweep)
    is_near = np.linalg.norm(scan.points - sweep.position, axis=1) < REACH * sweep.units_per_metre
    points = scan.points[scan.is_still & is_near] / sweep.units_per_metre
    points = points[np.unique(np.floor(points / VOXEL), axis=0, return_index=True)[1]]
    if len(points) < MIN_POINTS:
        return None
    around = points[KDTree(points).query(points, NEIGHBOURS)[1]]
    around -= around.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
    across, lesser, greater = np.sqrt(variances.clip(min=0)).T
    is_flat = (across < MAX_THICKNESS * lesser) & (lesser > MIN_WIDTH * greater)
    return Planes(points[is_flat], axes[is_flat, :, 0], KDTree(points[is_flat]))


def _matched(fixed: Planes, moved: Planes) -> tuple[np.ndarray, np.ndarray]:
    """The shift and its stiffness, by point-to-plane ICP."""
    shift, facing = np.zeros(3), np.zeros((3, 3))
    for tolerance in TOLERANCES:
        gaps, nearest = fixed.tree.query(moved.points + shift, distance_upper_bound=MAX_GAP)
        is_paired = np.isfinite(gaps)
        if is_paired.sum() < MIN_POINTS / 2:
            return np.zeros(3), np.zeros((3, 3))
        normals = fixed.normals[nearest[is_paired]]
        misses = ((moved.points[is_paired] + shift - fixed.points[nearest[is_paired]]) * normals).sum(1)
        weights = 1 / (1 + (misses / tolerance) ** 2) / is_paired.sum()
        shares, directions = np.linalg.eigh(normals.T @ (weights[:, None] * normals))
        shares, directions = shares[shares > MIN_FACING], directions[:, shares > MIN_FACING]
        shift -= directions / shares @ directions.T @ (normals.T @ (weights * misses))
        facing = directions * shares @ directions.T
    return shift, facing / MATCH_ERROR**2


def _spaced(sweeps: Sequence[Sweep]) -> list[Sweep]:
    kept = [sweeps[0]]
    for sweep in sweeps:
        if np.linalg.norm(sweep.position - kept[-1].position) >= SPACING * sweep.units_per_metre:
            kept.append(sweep)
    return kept


def _matches(lidar: Lidar, sweeps: Sequence[Sweep]) -> Iterator[Match]:
    recent: deque[tuple[int, Planes]] = deque(maxlen=PARTNERS)
    for index, sweep in enumerate(progress(sweeps, "Matching sweeps")):
        if (planes := _planes(lidar, sweep)) is not None:
            yield from (Match(earlier, index, *_matched(fixed, planes)) for earlier, fixed in recent)
            recent.append((index, planes))


def _shifts(matches: Sequence[Match], count: int) -> np.ndarray:
    """[count, 3] that best fit the matches, while the drive as a whole stays where it is."""
    steps = [Match(index, index + 1, np.zeros(3), np.eye(3) / STEP_ERROR**2) for index in range(count - 1)]
    first, second, wanted, stiffness = map(np.array, zip(*matches, *steps, strict=True))
    each = sparse.eye_array(count, format="csr")
    differences = sparse.kron(each[second] - each[first], np.eye(3))
    weighted = differences.T @ sparse.block_diag(list(stiffness))
    system = weighted @ differences + sparse.eye_array(3 * count) / PLACE_ERROR**2
    return spsolve(system.tocsc(), weighted @ wanted.ravel()).reshape(count, 3)


def matched_to_sweeps(frames: Sequence[Frame], lidar: Lidar) -> list[Frame]:
    """The frames, each shifted as the sweeps of its instant must be."""
    sweeps = _spaced(max(lidar.series, key=len))
    matches = list(_matches(lidar, sweeps))
    if not matches or np.median([np.linalg.norm(match.shift) for match in matches]) < WORTHWHILE:
        return list(frames)
    shifts = _shifts(matches, len(sweeps)) * sweeps[0].units_per_metre
    times = [sweep.timestamp for sweep in sweeps]

    def shifted(frame: Frame) -> Frame:
        camera, shift = frame.camera, [np.interp(frame.timestamp, times, along) for along in shifts.T]
        return frame.seen_by(camera.at(pose_from(camera.rotation, camera.position + shift)))

    return list(map(shifted, frames))
