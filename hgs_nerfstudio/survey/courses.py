"""The roads that a scene's drives follow. In metres."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.scene.frame import Frame, cameras_of, series_of
from hgs_nerfstudio.survey.ground_fit import RUN_ON

# A drive that keeps this near to a longer one, for this share of its way, is on the same road.
SAME_ROAD, SAME_SHARE = 10.0, 0.9


def courses_of(frames: Sequence[Frame]) -> list[Course]:
    """One for each road, from the longest drive along it. The longest comes first."""
    up, courses = up_direction(cameras_of(frames)), list[Course]()
    drives = [np.stack([frame.vehicle.pose for frame in series]) for series in series_of(frames).values()]
    for poses in sorted(drives, key=lambda poses: -np.ptp(poses[:, :3, 3], axis=0).max()):
        positions = poses[:, :3, 3]
        shares = ((KDTree(course.points.numpy()).query(positions)[0] < SAME_ROAD).mean() for course in courses)
        if max(shares, default=0) < SAME_SHARE:
            courses.append(Course.through(positions, poses[0, :3, 2], up, RUN_ON))
    return courses
