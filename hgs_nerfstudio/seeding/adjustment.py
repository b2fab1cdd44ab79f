"""Bundle adjustment that keeps each camera near its given pose.

Poses from GPS and an IMU jitter by a pixel, which forward motion turns into a tenth of the depth. COLMAP's adjuster
has no prior on rotation, so a straight drive would be free to roll away from the frame that the targets are in.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.bundle import FIXED, LENS_TERMS, Bundle, Observations, Points, Prior, adjust, misses_of
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from, unit

ITERATIONS = 8
# Standard deviations of the prior: radians, and a share of the scene's median depth. Features count as one pixel.
TURN_PRIOR, SHIFT_PRIOR = 1e-3, 3e-3
# Poses are kept as given unless the median error falls by this many pixels.
WORTHWHILE = 0.12


def adjust_poses(cameras: Sequence[Camera], points: np.ndarray, seen: Observations) -> list[Camera] | None:
    """Better cameras, or None if those given are about as good."""
    poses, anchors = np.stack([camera.pose for camera in cameras]), np.zeros(len(points), int)
    anchors[seen.points] = seen.frames
    offsets = points - poses[anchors, :3, 3]
    pinholes = np.array([(camera.fx, camera.fy, camera.cx, camera.cy) for camera in cameras])
    anchored = Points(anchors, unit(offsets), 1 / np.linalg.norm(offsets, axis=1))
    given = Bundle(poses[:, :3, :3], poses[:, :3, 3], pinholes, np.zeros(LENS_TERMS), anchored)
    distance = np.median(np.linalg.norm(points[seen.points] - given.positions[seen.frames], axis=1))
    doubts = np.r_[np.tile(np.repeat([TURN_PRIOR, SHIFT_PRIOR * distance], 3), len(cameras)), [FIXED] * LENS_TERMS]

    def prior(bundle: Bundle) -> Prior:
        turns = Rotation.from_matrix(bundle.rotations @ given.rotations.transpose(0, 2, 1)).as_rotvec()
        changes = np.r_[np.c_[turns, bundle.positions - given.positions].ravel(), bundle.lens]
        return Prior(changes / doubts, sparse.diags_array(1 / doubts))

    found = adjust(given, seen, prior, ITERATIONS)
    if not np.median(misses_of(found, seen)) < np.median(misses_of(given, seen)) - WORTHWHILE:
        return None
    return [
        camera.at(pose_from(*pose)) for camera, *pose in zip(cameras, found.rotations, found.positions, strict=True)
    ]
