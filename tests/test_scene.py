"""Each layout, clean and as users really have it."""

import shutil
import unicodedata

import cv2
import layouts
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from layouts import HEIGHT, MOVING, NAMES, PINHOLE, POSES, WIDTH, picture, save
from PIL import Image
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.scene.clouds import read_cloud, write_ply
from hgs_nerfstudio.scene.colmap_model import read_model
from hgs_nerfstudio.scene.reader import read_scene


def assert_is_the_capture(scene):
    assert len(scene.train) == 3
    assert len(scene.targets) == (0 if scene.layout == "COLMAP" else 3)
    for index, frame in enumerate([*scene.train, *scene.targets]):
        camera = frame.camera
        np.testing.assert_allclose(camera.pose, POSES[index], atol=1e-9)
        assert [camera.fx, camera.fy, camera.cx, camera.cy, *camera.size] == [*PINHOLE, WIDTH, HEIGHT]
    for index, frame in enumerate(scene.train):
        rgb, keep = frame.load()
        assert np.array_equal(rgb, picture(index))
        assert np.array_equal(keep, ~MOVING)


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


def palette_mask():
    image = Image.fromarray(MOVING.astype(np.uint8)).convert("P")
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("CAMERA_FRONT.png", MOVING.astype(np.uint8)),
        ("CAMERA_FRONT.png", MOVING.astype(np.uint16) * 65535),
        ("CAMERA_FRONT.png", np.dstack([MOVING] * 3).astype(np.uint8) * 255),
        ("CAMERA_FRONT.png", palette_mask()),
        ("CAMERA_FRONT.png", MOVING.repeat(2, 0).repeat(2, 1)),
        ("CAMERA_FRONT.png", MOVING[::2, ::2]),
        ("CAMERA_FRONT.jpg", MOVING.astype(np.uint8) * 255),
    ],
)
def test_masks_in_any_form(tmp_path, name, mask):
    clip = layouts.para_lane(tmp_path) / "clip_0"
    shutil.rmtree(clip / "foreground_labels")
    save(clip / "foreground_mask/998" / name, mask)
    first, second, _ = read_scene(tmp_path).train
    assert np.array_equal(first.load().keep, ~MOVING)
    assert second.load().keep is None


def test_images_in_any_form(tmp_path):
    frame, grey = read_scene(layouts.colmap_project(tmp_path)).train[0], picture(0)[..., 0]
    orientation = Image.Exif()
    orientation[0x0112] = 6
    for pixels, options, expected in [
        (grey, {}, np.dstack([grey] * 3)),
        (grey.astype(np.uint16) * 257, {}, np.dstack([grey] * 3)),
        (np.dstack([picture(0), 255 + 0 * grey]), {}, picture(0)),
        (np.rot90(picture(0)), {"exif": orientation}, picture(0)),
        (picture(0), {"exif": orientation}, picture(0)),
    ]:
        save(frame.path, pixels, **options)
        assert np.array_equal(frame.load().rgb, expected)
    cv2.imwrite(str(frame.path), picture(0)[..., ::-1].astype(np.uint16) * 257)
    assert np.array_equal(frame.load().rgb, picture(0))


@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE"])
def test_distorted_images_and_their_masks_are_straightened(tmp_path, model):
    distortion = np.array([0.2, 0.02, 0.01, -0.01])
    layouts.flat(tmp_path, NAMES[:3], model=model, params=[*PINHOLE, *distortion])
    frame = read_scene(tmp_path).train[0]
    matrix = frame.camera.matrix - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]
    maps = (cv2 if model == "OPENCV" else cv2.fisheye).initUndistortRectifyMap(
        matrix, distortion, np.eye(3), matrix, (WIDTH, HEIGHT), cv2.CV_32FC1
    )
    rgb, keep = frame.load()
    assert np.abs(rgb.astype(int) - cv2.remap(picture(0), *maps, cv2.INTER_LINEAR)).mean() < 0.2
    assert (keep != (cv2.remap((~MOVING).astype(np.uint8) * 255, *maps, cv2.INTER_LINEAR) == 255)).sum() <= 2


def test_downscaling_keeps_the_field_of_view_and_widens_masks(tmp_path):
    frame = read_scene(layouts.para_lane(tmp_path), downscale_factor=3).train[0]
    assert frame.camera.size == (13, 8)
    assert (frame.camera.fx, frame.camera.cy) == pytest.approx((30 * 13 / 40, 11.5 / 3))
    assert np.argwhere(~frame.load().keep)[[0, -1]].tolist() == [[1, 2], [3, 6]]


def test_euvs_keeps_the_field_of_view_of_resized_files(tmp_path):
    layouts.euvs(tmp_path)
    (tmp_path / "test_set.txt").write_text("\n".join([*NAMES[3:], "unregistered.png"]))
    save(tmp_path / "images" / NAMES[0], cv2.resize(picture(0), (81, 48)))
    frame = read_scene(tmp_path).train[0]
    assert (frame.camera.fx, frame.camera.fy) == pytest.approx((30 * 81 / 40, 62))
    assert frame.load().rgb.shape == (48, 81, 3)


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


def test_clouds_in_each_format(tmp_path):
    for write in (layouts.euvs, layouts.challenge):
        points, colours = read_cloud(*read_scene(write(tmp_path / write.__name__)).cloud_files("given"))
        assert (points.tolist(), colours.tolist()) == ([[1, 2, 3]], [[4, 5, 6]])
    header = "ply\r\nformat ascii 1.0\r\nelement vertex 2\r\n" + "".join(
        f"property double {axis}\r\n" for axis in "xyz"
    )
    (tmp_path / "a.ply").write_bytes(f"{header}end_header\r\n500000.001 4000000.002 3\r\nnan 0 0".encode())
    points, colours = read_cloud(tmp_path / "a.ply")
    assert (points.tolist(), colours.tolist()) == ([[500000.001, 4000000.002, 3]], [[128] * 3])
    write_ply(tmp_path / "b.ply", {"x y z": points, "red green blue": colours})
    assert np.array_equal(read_cloud(tmp_path / "b.ply")[0], points)


def test_only_the_training_clips_clouds_are_offered(tmp_path):
    layouts.para_lane(tmp_path)
    for clip in ("clip_0", "clip_1"):
        (tmp_path / clip / "sparse/0/merged_lidar_pcd.ply").touch()
    assert read_scene(tmp_path, ["clip_1"]).cloud_files("lidar") == [tmp_path / "clip_1/sparse/0/merged_lidar_pcd.ply"]
