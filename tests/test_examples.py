"""The planner's experiment, too small to find anything but its own faults."""

import numpy as np

from examples.robust_planner import drives, planner
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, centre_line


def test_waypoints_lie_in_the_lanes_middle_at_the_cars_speed():
    drive = drives.Drive(2, 12)
    for vehicle, waypoints in zip(drive.vehicles, drive.waypoints, strict=True):
        x, y, _ = (vehicle.position + waypoints @ vehicle.pose[:3, [0, 2]].T).T
        np.testing.assert_allclose(y - centre_line(drive.street.terrain, x), LANE_WIDTH, atol=0.02)
        np.testing.assert_allclose(np.linalg.norm(waypoints, axis=1), [8, 16, 24], atol=0.3)


def test_a_planner_learns_from_a_fitted_streets_renders(tmp_path):
    taught = drives.training_samples(0, frames=6, views=1, steps=4, folder=tmp_path)
    assert taught.pictures["enhanced"].shape == (6, 1, 54, 96, 3)
    errors = planner.trial(taught, taught, planner.RECIPES["With renders, distilled"], seed=0, steps=50)
    straight_on = np.linalg.norm(taught.waypoints - planner.STRAIGHT_ON.numpy(), axis=-1).mean()
    assert errors[:2].mean() < straight_on / 2
