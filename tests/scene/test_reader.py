"""Each layout, clean and as users really have it."""

import shutil
import unicodedata

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.layouts.colmap_model import read_model
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts
from tests.support.layouts import NAMES, POSES, assert_is_the_capture, picture, save


@pytest.mark.parametrize("write", layouts.ALL)
def test_each_layout_is_recognised_with_its_masks_the_right_way_round(write, tmp_path):
    scene = read_scene(write(tmp_path))
    assert_is_the_capture(scene)
    assert scene.metres_per_unit == {"Para-Lane": 1, "EUVS": pytest.approx(7)}.get(scene.layout)


@pytest.mark.parametrize("write", layouts.ALL)
def test_files_as_windows_and_macos_leave_them(write, tmp_path):
    root = write(tmp_path / "download" / "straße [1] 街" / "inner")
    for path in list(root.rglob("*")):
        if path.suffix in (".txt", ".json"):
            lines = [line + "  " for line in path.read_text().splitlines()]
            lines = lines if path.suffix == ".json" else ["# note", *lines[::-1], *lines]
            path.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        elif path.suffix == ".png":
            path.rename(path.with_suffix(".PNG"))
        (path.parent / f"._{path.name}").write_bytes(b"\0\5\26\7")
        (path.parent / ".DS_Store").write_bytes(b"\0")
    shutil.copytree(root, tmp_path / "download/__MACOSX/inner")
    (tmp_path / "link").symlink_to(tmp_path / "download")
    assert_is_the_capture(read_scene(tmp_path / "link"))


@pytest.mark.parametrize("binary", [False, True])
def test_names_with_spaces_and_other_scripts(tmp_path, binary):
    names = [f"día {index} [a] 街 1.png" for index in range(3)]
    layouts.flat(tmp_path, names, binary=binary)
    for path in list((tmp_path / "images").iterdir()):
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
    assert_is_the_capture(read_scene(tmp_path))


@given(
    st.lists(st.tuples(*[st.floats(-1.5, 1.5)] * 3, *[st.floats(-6e6, 6e6)] * 3), min_size=1, max_size=4), st.booleans()
)
def test_models_read_back_what_colmap_wrote(tmp_path_factory, values, binary):
    poses = {
        f"{i}.jpg": pose_from(Rotation.from_rotvec(v[:3]).as_matrix(), np.array(v[3:])) for i, v in enumerate(values)
    }
    folder = tmp_path_factory.mktemp("model")
    layouts.write_model(folder, poses, binary)
    found = {image.name: image.pose for image in read_model(folder)}
    assert found.keys() == poses.keys()
    for name, pose in poses.items():
        np.testing.assert_allclose(found[name], pose, atol=1e-6, rtol=0)


def test_euvs_keeps_the_field_of_view_of_resized_files(tmp_path):
    layouts.euvs(tmp_path)
    (tmp_path / "test_set.txt").write_text("\n".join([*NAMES[3:], "unregistered.png"]))
    save(tmp_path / "images" / NAMES[0], cv2.resize(picture(0), (81, 48)))
    frame = read_scene(tmp_path).train[0]
    assert (frame.camera.fx, frame.camera.fy) == pytest.approx((30 * 81 / 40, 62))
    assert frame.load().rgb.shape == (48, 81, 3)


def test_the_largest_of_colmaps_models_is_read_and_the_rest_is_counted(tmp_path, capsys):
    layouts.flat(tmp_path, NAMES)
    layouts.write_model(tmp_path / "sparse/0", {NAMES[3]: POSES[0], NAMES[4]: POSES[1]})
    layouts.write_model(tmp_path / "sparse/12", dict(zip(NAMES[:3], POSES, strict=False)), binary=True)
    assert_is_the_capture(read_scene(tmp_path))
    said = capsys.readouterr().err
    assert "sparse/12, poses 3 images; 2 others" in said
    assert f"1 images, such as {tmp_path / 'images' / NAMES[5]}, have no pose" in said


def test_a_wild_pose_is_named_and_left_out(street, tmp_path, capsys):
    frames = read_scene(street).train
    for index, change in ((0, [0, 1e6, 0]), (5, [0, 9, 0])):
        frames[index] = frames[index].seen_by(
            frames[index].camera.at(pose_from(np.eye(3), change) @ frames[index].camera.pose)
        )
    frames[9] = frames[9].seen_by(frames[9].camera.at(frames[9].camera.pose * [-1, 1, -1, 1]))
    scene = read_scene(layouts.write_frames(tmp_path, frames))
    assert [int(frame.stem) for frame in scene.train] == [1, 2, 3, 4, 6, 7, 8, 10, 11]
    assert "000.png, 005.png, 009.png" in capsys.readouterr().err
    assert scene.train[-1].timestamp - scene.train[0].timestamp == pytest.approx(1)
