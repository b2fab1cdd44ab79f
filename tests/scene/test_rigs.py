from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hgs_nerfstudio import Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene import rigs
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.synthetic.capture import EUVS_FRAME, shots
from hgs_nerfstudio.synthetic.terrain import Terrain
from tests.support.helpers import SMALL_STREET
from tests.support.truth import OFFSETS


def rig_frames(yaws, count=40, change=None):
    taken = shots(replace(SMALL_STREET, routes=("left",), camera_yaws=yaws, frames=count), Terrain())
    cameras = {(shot.channel, shot.number): change.camera(shot.camera) if change else shot.camera for shot in taken}
    return [Frame(f"{c}_{index}.png", camera, None, None, sensor=str(c)) for (c, index), camera in cameras.items()]


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_rig_moves_as_one_body_in_a_tilted_world_that_is_not_metric(offset):
    shift, turn = OFFSETS[offset]
    turn, yaws = Rotation.from_rotvec(turn, degrees=True).as_matrix(), (-60.0, 0.0, 60.0)
    frames = rig_frames(yaws, change=EUVS_FRAME)
    vehicles = rigs.vehicles(frames, 7.0)
    for frame, plain in list(zip(frames, rig_frames(yaws), strict=True))[30:33]:
        pivot = np.array([12.0, 3.2, 1.7])
        expected = pose_from(turn @ plain.camera.rotation, pivot + shift + turn @ (plain.camera.position - pivot))
        moved = EUVS_FRAME.inverse().camera(rigs.moved(frame.camera, vehicles[frame.name], offset, 7.0))
        np.testing.assert_allclose(moved.pose, expected, atol=1e-6)


def test_a_lane_change_is_smooth_and_the_car_points_along_it():
    frames, offset = rig_frames((0.0,)), Offset(lateral=3.2, lane_change=24, lane_change_start=6)
    vehicles = rigs.vehicles(frames, 1.0)
    cameras = [rigs.moved(frame.camera, vehicles[frame.name], offset, 1.0) for frame in frames]
    left = np.array([camera.position[1] for camera in cameras])
    np.testing.assert_allclose(left[[0, 5, 15, 25, 39]], [3.2, 3.2, 1.6, 0, 0], atol=1e-9)
    np.testing.assert_allclose(
        [c.rotation[1, 2] / c.rotation[0, 2] for c in cameras], np.gradient(left, 1.2), atol=0.004
    )
