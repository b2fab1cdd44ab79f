"""The Python API, against the generated street's ground truth."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

from hgs_nerfstudio import Camera, HgsError, Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.frame import Frame
from tests.support.helpers import psnr
from tests.support.truth import OFFSETS, TRUTH


@pytest.mark.parametrize("offset", OFFSETS)
def test_each_offset_shows_what_the_ray_caster_sees_there(run, offset):
    frame, (shift, turn) = run.frames("train")[3], OFFSETS[offset]
    rotation = Rotation.from_rotvec(turn, degrees=True).as_matrix() @ frame.camera.rotation
    truth = TRUTH.render(frame.camera.at(pose_from(rotation, frame.camera.position + shift))).rgb
    moved, unmoved = (run.render(run.moved([frame], change)[0].camera).rgb for change in (offset, Offset()))
    assert psnr(moved, truth) > psnr(unmoved, truth) + 2


def test_confidence_falls_as_true_error_rises(run):
    offsets = [Offset(lateral=x) for x in (0, 1, 3, 6)] + [Offset(yaw=x) for x in (25, 90, 180)] + [Offset(height=12)]
    cameras = [run.moved(run.frames("train")[5:6], offset)[0].camera for offset in offsets]
    renderings = [run.render(camera, enhance=False) for camera in cameras]
    confidences = [rendering.confidence.mean() for rendering in renderings]
    errors = [np.abs(r.rgb - TRUTH.render(camera).rgb).mean() for r, camera in zip(renderings, cameras, strict=True)]
    assert spearmanr(confidences, errors).statistic < -0.8
    assert confidences[0] > 0.9
    assert confidences[6] < 0.1


def test_a_bad_camera_is_refused(run):
    camera = run.frames()[5].camera
    faults = {
        "not finite": camera.at(camera.pose * np.nan),
        "scaled": camera.at(camera.pose * [2, 2, 2, 1]),
        "mirrored": camera.at(camera.pose * [-1, 1, 1, 1]),
        "transposed": camera.at(camera.pose.T),
        "limit": camera.resized(10**5, 10**5),
    }
    for words, bad in faults.items():
        with pytest.raises(HgsError, match=words):
            run.render(bad)
    for pose in (np.eye(3), [[1, 0], [0]], "pose"):
        with pytest.raises(HgsError, match="4×4"):
            camera.at(pose)


def test_poses_may_be_lists_or_tensors(run):
    camera = run.frames()[5].camera
    lens, expected = (camera.fx, camera.fy, camera.cx, camera.cy, *camera.size), run.render(camera, False).rgb
    for pose in (camera.pose.tolist(), camera.pose[:3], torch.tensor(camera.pose, requires_grad=True)):
        assert np.array_equal(run.render(Camera(pose, *lens), False).rgb, expected)
    assert np.array_equal(
        run.render(Camera(camera.pose, *torch.tensor(lens, dtype=torch.float64)), False).rgb, expected
    )


def test_splits_and_iterators(run):
    assert [frame.name for frame in run.frames("val")] == [frame.name for frame in run.frames("test")]
    with pytest.raises(HgsError, match="no split 'training'"):
        run.frames("training")
    frames = run.frames("train")
    moved = run.moved(iter(frames), Offset(height=1))
    rises = [after.camera.position - before.camera.position for before, after in zip(frames, moved, strict=True)]
    np.testing.assert_allclose(rises, [[0, 0, 1]] * 12, atol=0.03)


def test_frames_from_elsewhere_get_a_vehicle(run):
    own = run.frames("train")
    plain = [Frame(f"{index}.png", frame.camera, None, None) for index, frame in enumerate(own)]
    ours, theirs = ([f.camera.pose for f in run.moved(x, Offset(lateral=2, yaw=5))] for x in (own, plain))
    np.testing.assert_allclose(ours, theirs, atol=0.02)
