"""hgs render, export and score, and the Python API, against the generated street's ground truth."""

import runpy

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

from hgs_nerfstudio import HgsError, Offset
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.synthetic.terrain import centre_line
from tests.support.helpers import ROOT, psnr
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
    camera = run.frames()[0].camera
    for bad in (camera.at(camera.pose * np.nan), camera.at(2 * camera.pose), camera.resized(10**5, 10**5)):
        with pytest.raises(HgsError):
            run.render(bad)


def test_the_example_steers_back_into_its_lane(run):
    drive = runpy.run_path(str(ROOT / "examples/keep_lane.py"))["drive"]
    (start,) = run.moved(run.frames()[:1], Offset(lateral=0.7, yaw=3))
    asides = [abs(c.position[1] - centre_line(TRUTH.terrain, c.position[0])) for c in drive(run, start.camera, 11)]
    assert asides[-1] < 0.3 < asides[0]
