import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.enhancer.config import RefinementConfig
from hgs_nerfstudio.enhancer.pseudo_views import cameras_for_round, rounds_due
from hgs_nerfstudio.enhancer.references import choose_references
from hgs_nerfstudio.geometry.poses import PoseIndex, pose_from
from tests.support.cameras import LENS, as_frames, drive


def test_the_reference_weighs_turning_against_metres():
    turned = LENS.at(pose_from(Rotation.from_euler("y", 30, degrees=True).as_matrix(), np.zeros(3)))
    # The turn costs 2.61, against 2 m or 3 m.
    assert [choose_references(PoseIndex([turned, drive(4)[metres]]), LENS, [0]) for metres in (2, 3)] == [[1], [0]]
    assert choose_references(PoseIndex(drive(20)), drive(20)[10], [0, -3, 0.1]) == [10, 7, 11]


def test_pseudo_views_step_toward_the_targets_or_the_next_lanes():
    train, config = as_frames(drive(6)), RefinementConfig(start=0.4).rounds_for("difix")
    index = PoseIndex(drive(6))
    for number in (1, 2, 3):
        cameras = cameras_for_round(number, 3, 64, train, as_frames(drive(6, aside=1.5)), index)
        np.testing.assert_allclose([camera.position for camera in cameras], [(0.5 * number, 0, z) for z in range(6)])
    asides = [camera.position[0] for camera in cameras_for_round(3, 3, 64, train, [], index)]
    assert asides == pytest.approx([-3.5] * 6 + [3.5] * 6)
    assert [rounds_due(config, step, 100) for step in (39, 40, 59, 60, 80, 99)] == [0, 1, 1, 2, 3, 3]
