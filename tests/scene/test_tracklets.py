import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.scene.tracklets import Label, tracklets_of
from tests.support import datasets
from tests.support.drive import START, VAN, drive, turned

ANGLES, PLACES = (st.tuples(*[st.floats(-limit, limit)] * 3) for limit in (180, 1000))


def track_of(pose_at, times, size=VAN):
    return tracklets_of(Label("a", "van", time, Box(pose_at(time), np.array(size))) for time in times)[0]


@given(heading=st.floats(-180, 180), time=st.floats(0, 2), order=st.permutations(range(5)))
def test_a_box_lies_between_its_labels_in_any_order(heading, time, order):
    def pose_at(time):
        return turned([4 * time, -time, 0], 0, 0, heading + 50 * time)

    track = track_of(pose_at, np.array(order) / 2)
    np.testing.assert_allclose(track.box_at(time).pose, pose_at(time), atol=1e-9)
    assert track.box_at(-0.2) is track.box_at(2.2) is None


@pytest.mark.parametrize(
    ("way", "seconds", "size", "moves"),
    [
        (lambda time: 0.15 * time + 0.1 * np.sin(9 * time), 10, VAN, False),
        (lambda time: max(0, time - 9) * 2.5, 10, VAN, True),
        (lambda time: 0.3 * time, 20, VAN, True),
        (lambda time: 1.3 * time, 0.6, (0.8, 0.7, 1.7), True),
        (lambda time: 2 * np.sin(time), 2 * np.pi, (0.8, 0.7, 1.7), True),
    ],
    ids=["parked under drifting GPS", "waits and drives off", "creeps", "walks out of view", "walks there and back"],
)
def test_what_moves(way, seconds, size, moves):
    assert track_of(lambda time: turned([way(time), 0, 0], 0, 0, 0), np.arange(0, seconds, 0.1), size).moves == moves


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return datasets.kitti_raw(tmp_path_factory.mktemp("kitti"), drive(6, 48, 28))


@pytest.fixture(scope="module")
def scene(raw):
    return read_scene(raw)


@given(angles=ANGLES, origin=PLACES, scale=st.floats(0.01, 100))
def test_sweeps_and_tracks_follow_their_scene(scene, angles, origin, scale):
    rotation = turned(origin, *angles)[:3, :3]
    changed, time = scene.transformed(Similarity(rotation, np.array(origin), scale)), START + 0.13

    def contents(scene):
        return np.vstack([scene.sweeps[1].points(), scene.tracks[0].box_at(time).corners()])

    np.testing.assert_allclose(contents(changed) @ rotation / scale + origin, contents(scene), atol=1e-6)


@pytest.mark.parametrize(
    ("train", "target", "numbers"),
    [
        (["image_02"], ["image_03"], [0, 1, 2, 3, 4, 5]),
        (["image_02"], ["image_02"], [0, 1, 2, 3, 5]),
        ([], ["*1.png", "image_02/*2.png"], [0, 2, 3, 4, 5]),
        (["*3.png"], [], [3]),
    ],
)
def test_a_sweep_trains_only_with_a_frame_of_its_instant(raw, train, target, numbers):
    assert [int(sweep.returns.path.stem) for sweep in read_scene(raw, train, target).training_sweeps] == numbers
