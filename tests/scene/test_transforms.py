"""The dialects of transforms.json, and the ways of holding frames out."""

import json

import cv2
import numpy as np
import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType

from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts
from tests.support.layouts import HEIGHT, NAMES, PINHOLE, WIDTH, assert_is_the_capture, edit_json

RAYS = np.c_[np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2)), np.ones(50)]
MATRIX = np.array([[PINHOLE[0], 0, PINHOLE[2]], [0, PINHOLE[1], PINHOLE[3]], [0, 0, 1]])


def scene_with(root, without=(), **fields):
    def change(meta):
        for key in without:
            del meta[key]
        meta.update(fields)

    edit_json(layouts.transforms(root) / "transforms.json", change)
    return read_scene(root)


def test_is_fisheye_means_opencvs_fisheye(tmp_path):
    lens = scene_with(tmp_path, is_fisheye=True, k1=0.05, k2=0.01, k3=-0.02, k4=0.03).train[0].lens
    expected = cv2.fisheye.projectPoints(
        RAYS[None], np.zeros(3), np.zeros(3), MATRIX, np.array([0.05, 0.01, -0.02, 0.03])
    )
    np.testing.assert_allclose(lens.project(RAYS), expected[0][0], atol=1e-9)


def test_k5_and_k6_mean_opencvs_rational_model(tmp_path):
    terms = {"k1": 0.1, "k2": -0.05, "p1": 0.01, "p2": 0.02, "k3": 0.03, "k4": 0.2, "k5": 0.1, "k6": -0.04}
    expected = cv2.projectPoints(RAYS, np.zeros(3), np.zeros(3), MATRIX, np.array(list(terms.values())))
    np.testing.assert_allclose(scene_with(tmp_path, **terms).train[0].lens.project(RAYS), expected[0][:, 0], atol=1e-9)


@pytest.mark.parametrize("as_list", [False, True])
def test_k4_alone_is_nerfstudios_fourth_term(tmp_path, as_list):
    terms = {"k1": 0.1, "k2": -0.05, "k3": 0.03, "k4": 0.2, "p1": 0.0, "p2": 0.0}
    lens = scene_with(tmp_path, **({"distortion_params": list(terms.values())} if as_list else terms)).train[0].lens
    stock = Cameras(
        torch.eye(4)[:3], *PINHOLE, WIDTH, HEIGHT, torch.tensor(list(terms.values())), CameraType.PERSPECTIVE
    )
    rays = stock.generate_rays(0).directions.reshape(-1, 3).double().numpy() * [1, -1, -1]
    centres = np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1).T + 0.5
    np.testing.assert_allclose(lens.project(rays / rays[:, 2:]), centres, atol=1e-3)


@pytest.mark.parametrize(
    ("fields", "focal_lengths"),
    [
        ({"camera_angle_x": np.pi / 2}, (20, 20)),
        ({"camera_angle_x": np.pi / 2, "camera_angle_y": np.pi / 2}, (20, 12)),
        ({"x_fov": 90, "aabb_scale": 16, "w": 40.0, "h": 24.0}, (20, 20)),
        ({"fl_y": 33}, (33, 33)),
    ],
)
def test_the_lens_as_blender_and_instant_ngp_give_it(tmp_path, fields, focal_lengths):
    camera = scene_with(tmp_path, without=("fl_x", "fl_y", "cx", "cy", "w", "h"), **fields).train[0].camera
    assert (camera.fx, camera.fy, camera.cx, camera.cy, *camera.size) == pytest.approx((*focal_lengths, 20, 12, 40, 24))


def test_blenders_file_for_each_split(tmp_path):
    meta = json.loads((layouts.transforms(tmp_path) / "transforms.json").read_text())
    (tmp_path / "transforms.json").unlink()
    del meta["test_filenames"]
    frames = [entry | {"file_path": entry["file_path"].removesuffix(".png")} for entry in meta["frames"]]
    for split, members in (("train", frames[:3]), ("val", frames[3:4]), ("test", frames[4:])):
        (tmp_path / f"transforms_{split}.json").write_text(json.dumps(meta | {"frames": members}))
    assert_is_the_capture(read_scene(tmp_path))


def test_names_that_are_timestamps_with_no_extension(tmp_path):
    def rename(meta):
        for index, entry in enumerate(meta["frames"]):
            (tmp_path / entry["file_path"]).rename(tmp_path / f"images/1700000000.{index}00000.png")
            entry["file_path"] = f"images/1700000000.{index}00000"
        meta["test_filenames"] = [entry["file_path"] for entry in meta["frames"][3:]]

    edit_json(layouts.transforms(tmp_path) / "transforms.json", rename)
    scene = read_scene(tmp_path)
    assert_is_the_capture(scene)
    assert (scene.train[2].stem, scene.train[2].timestamp) == ("1700000000.200000", 1700000000.2)


@pytest.mark.parametrize(
    "lists",
    [
        {"test_filenames": NAMES[3:]},
        {"test_filenames": [f"C:\\data\\images\\{name}".replace(".png", ".JPG") for name in NAMES[3:]]},
        {"test_filenames": NAMES[3:5], "val_filenames": NAMES[5:]},
        {"train_filenames": NAMES, "test_filenames": NAMES[3:]},
        {"train_filenames": NAMES[:3], "val_filenames": NAMES[:3], "test_filenames": NAMES[3:]},
    ],
)
def test_listed_frames_never_train(tmp_path, lists):
    assert_is_the_capture(scene_with(tmp_path, **lists))


@pytest.mark.parametrize("marking", ["frame_eval_", "test_list.txt", "val_list.txt"])
def test_a_colmap_project_holds_out_what_nerfstudios_tools_mark(tmp_path, marking):
    prefixes = ["frame_train_"] * 3 + [marking if marking.endswith("_") else "held_"] * 2
    names = [f"{prefix}{index}.png" for index, prefix in enumerate(prefixes)]
    layouts.flat(tmp_path, names)
    if marking.endswith(".txt"):
        (tmp_path / marking).write_text("\n".join(names[3:]))
    scene = read_scene(tmp_path)
    assert [[frame.name for frame in split] for split in (scene.train, scene.targets)] == [names[:3], names[3:]]
