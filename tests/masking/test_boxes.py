import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.masking.boxes import MARGIN_SHARE, moving_box_mask
from hgs_nerfstudio.scene.tracklets import Label, tracklets_of
from tests.support.drive import TRUTH, VAN, drive, solids_with, turned, van_poses


def tracks():
    times = 0.0, 1.0
    return tracklets_of(Label(x, "van", t, Box(pose, VAN)) for t in times for x, pose in van_poses(t).items())


@given(time=st.floats(0, 1), ahead=st.floats(0, 22), yaw=st.floats(-90, 20))
def test_the_mask_is_where_the_ray_caster_sees_the_moving_van(time, ahead, yaw):
    """From behind it, beside it and past it. The parked van stays."""
    camera = drive(3, 48, 28)[0].cameras[0].resized(96, 56)
    pose = turned([0, 0, 0], 0, 0, yaw) @ camera.pose
    pose[:3, 3] = camera.position + np.array([ahead, 0, 0])
    camera, solids = camera.at(pose), solids_with(van_poses(time))[-2:]
    mask = moving_box_mask(tracks(), camera, time)
    assert mask[TRUTH.sample(camera, solids).moving.reshape(56, 2, 96, 2).all((1, 3))].all()
    # The road hides the margin below it, so the mask may reach a few rows lower.
    solids[0, 3:6] += MARGIN_SHARE * VAN[2]
    widest = TRUTH.sample(camera, solids[:1]).moving[::2, ::2]
    reach = np.ones((15, 3), np.uint8)
    assert cv2.dilate(widest.astype(np.uint8), reach)[mask].all()
