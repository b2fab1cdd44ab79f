import pytest

from hgs_nerfstudio.scene.reader import read_scene


@pytest.mark.parametrize(
    ("train", "target", "expected"),
    [
        ((), (), ({"clip_0"}, {"clip_1", "clip_2"})),
        (("clip_1",), (), ({"clip_1"}, {"clip_0", "clip_2"})),
        ((), ("0",), ({"clip_1"}, {"clip_0"})),
        (("0,2",), ("clip_1/*",), ({"clip_0", "clip_2"}, {"clip_1"})),
    ],
)
def test_choosing_clips(street, train, target, expected):
    scene = read_scene(street, train, target)
    assert tuple({frame.traversal for frame in split} for split in (scene.train, scene.targets)) == expected


def test_a_clip_in_both_splits_has_frames_held_out(street):
    scene = read_scene(street, ["clip_0"], ["clip_0"])
    assert (len(scene.train), len(scene.targets)) == (11, 1)
    assert not {frame.name for frame in scene.train} & {frame.name for frame in scene.targets}
