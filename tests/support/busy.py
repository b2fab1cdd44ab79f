"""The truth behind the fixture `busy`, whose dataset has a world frame of its own."""

import numpy as np

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.synthetic.street import SAMPLES, Truth
from tests.support.drive import drive, solids_with, van_poses
from tests.support.truth import TRUTH


def to_truth(run):
    return drive()[0].cameras[0].pose @ np.linalg.inv(run.frames("train")[0].camera.pose)


def truth_of(run, camera, time):
    """With no time, the moving van is gone."""
    boxes = van_poses(time) if time is not None else {"parked": van_poses(0)["parked"]}
    rgb, depth, moving = TRUTH.sample(camera.at(to_truth(run) @ camera.pose), solids_with(boxes))
    return Truth(images.resize(rgb, camera.size), depth[::SAMPLES, ::SAMPLES], moving[::SAMPLES, ::SAMPLES])
