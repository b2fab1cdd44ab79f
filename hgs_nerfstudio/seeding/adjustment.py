"""Bundle adjustment that keeps each camera near its given pose.

Poses from GPS and an IMU jitter by a pixel, which forward motion turns into a tenth of the depth. COLMAP's adjuster
has no prior on rotation, so a straight drive would be free to roll away from the frame that the targets are in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from

ITERATIONS = 8
# Standard deviations of the prior: radians, and a share of the scene's median depth. Features count as one pixel.
TURN_PRIOR, SHIFT_PRIOR = 1e-3, 3e-3
# Poses are kept as given unless the median error falls by this many pixels.
WORTHWHILE = 0.12


class Observations(NamedTuple):
    frames: np.ndarray
    points: np.ndarray
    pixels: np.ndarray


def _rows(blocks: np.ndarray, columns: np.ndarray, count: int) -> sparse.bsr_array:
    """A matrix with one block in each row of blocks."""
    shape = len(blocks) * blocks.shape[1], count * blocks.shape[2]
    return sparse.bsr_array((blocks, columns, np.arange(len(blocks) + 1)), shape)


def adjust_poses(cameras: Sequence[Camera], points: np.ndarray, seen: Observations) -> list[Camera] | None:
    """Better cameras, or None if those given are about as good."""
    given = np.stack([camera.pose for camera in cameras])
    lenses = np.array([(camera.fx, camera.fy, camera.cx, camera.cy) for camera in cameras])[seen.frames]
    distance = np.median(np.linalg.norm(points[seen.points] - given[seen.frames, :3, 3], axis=1))
    prior = np.tile(np.repeat([TURN_PRIOR, SHIFT_PRIOR * distance], 3) ** -2.0, len(cameras))
    changes, points, errors = np.zeros((len(cameras), 6)), points.copy(), []
    for _ in range(ITERATIONS):
        rotations = Rotation.from_rotvec(changes[:, :3]).as_matrix() @ given[:, :3, :3]
        positions = given[:, :3, 3] + changes[:, 3:]
        offsets, axes = points[seen.points] - positions[seen.frames], rotations[seen.frames].transpose(0, 2, 1)
        local = np.einsum("nij,nj->ni", axes, offsets)
        slopes = local[:, :2] / local[:, 2:]
        residuals = slopes * lenses[:, :2] + lenses[:, 2:] - seen.pixels
        misses = np.linalg.norm(residuals, axis=1)
        errors.append(np.median(misses))
        weights = (local[:, 2] > 0) / np.sqrt(1 + misses**2)
        by_point = (axes[:, :2] - slopes[..., None] * axes[:, 2:]) * (lenses[:, :2] / local[:, 2:])[..., None]
        by_point *= weights[:, None, None]
        by_camera = np.concatenate([np.cross(by_point, offsets[:, None]), -by_point], axis=2)
        residuals = (residuals * weights[:, None]).ravel()

        # Gauss-Newton, with the points eliminated by the Schur complement.
        stiffness = np.tile(np.eye(3) / distance**2, (len(points), 1, 1))
        np.add.at(stiffness, seen.points, by_point.transpose(0, 2, 1) @ by_point)
        slack = _rows(np.linalg.inv(stiffness), np.arange(len(points)), len(points))
        of_cameras, of_points = _rows(by_camera, seen.frames, len(cameras)), _rows(by_point, seen.points, len(points))
        coupling, point_pull = of_cameras.T @ of_points, of_points.T @ residuals
        system = of_cameras.T @ of_cameras - coupling @ slack @ coupling.T + sparse.diags_array(prior)
        pull = of_cameras.T @ residuals + prior * changes.ravel() - coupling @ (slack @ point_pull)
        step = -spsolve(system.tocsc(), pull)
        changes += step.reshape(-1, 6)
        points -= (slack @ (point_pull + coupling.T @ step)).reshape(-1, 3)
    if not errors[-1] < errors[0] - WORTHWHILE:
        return None
    return [camera.at(pose_from(*pose)) for camera, *pose in zip(cameras, rotations, positions, strict=True)]
