"""hgs check."""

import re

import numpy as np
import pytest

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts
from tests.support.helpers import hgs, ns_train, refusal


def test_it_sums_up_the_targets_and_gives_trainings_camera_height(street, tmp_path, capsys):
    hgs("check", street, "--output", tmp_path / "top.png")
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(";")[0] for line in lines if line.startswith("Distance")] == [
        "Distance of clip_1 CAMERA_FRONT: level 1 (one lane over)",
        "Distance of clip_2 CAMERA_FRONT: level 2 (two lanes over)",
    ]
    assert len(lines) < 28
    (height,) = (line for line in lines if "below the cameras" in line)
    assert float(re.search(r"[\d.]+", height)[0]) == pytest.approx(1.7, abs=0.06)
    options = "--max-num-iterations", 1, "--pipeline.enhancer.model", "none", "--vis", "tensorboard"
    ns_train("--data", street, "--output-dir", tmp_path, *options)
    assert height in capsys.readouterr().err


def test_it_fails_a_path_that_kinks(street, tmp_path):
    def bent(frame, index):
        shift = pose_from(np.eye(3), np.array([0, 1.2 * np.tan(np.radians(35)) * max(0, index - 7), 0]))
        return frame.seen_by(frame.camera.at(shift @ frame.camera.pose))

    scene = layouts.write_frames(tmp_path, [bent(frame, index) for index, frame in enumerate(read_scene(street).train)])
    assert re.search(r"kinks by 3[45]° at 007.png", refusal("check", scene, "--output", tmp_path / "top.png"))
