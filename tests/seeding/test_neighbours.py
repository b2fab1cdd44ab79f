import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.seeding.neighbours import keyframes, match_pairs, nearest_frames
from tests.support.cameras import drive


def test_a_standing_car_counts_once_and_pairs_grow_linearly():
    moving = drive(20)
    assert keyframes([*moving[:10], *[moving[9]] * 100, *moving[10:]]) == [*range(10), *range(110, 120)]
    assert len(match_pairs(drive(2000))) < 4 * 2000


def test_a_gap_in_the_drive_costs_no_keyframes():
    far = [camera.at(pose_from(np.eye(3), camera.position + np.array([0, 0, 1000]))) for camera in drive(12)]
    assert keyframes([*drive(12), *far]) == list(range(24))


def test_a_tight_rig_in_order_of_time_keeps_each_camera():
    turns = [pose_from(Rotation.from_euler("y", yaw).as_matrix(), np.zeros(3)) for yaw in (0, 1.5, 3, 4.5)]
    cameras = [camera.at(camera.pose @ turn) for camera in drive(20) for turn in turns]
    assert keyframes(cameras) == list(range(80))
    assert set(nearest_frames(cameras, 2)[41]) == {37, 45}
