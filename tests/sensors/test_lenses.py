"""Lenses and rigs, against OpenCV's rays and the ray caster."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nerfstudio.cameras.cameras import Cameras, CameraType
from scipy.spatial.transform import Rotation

from hgs_nerfstudio import HgsError, Mount, Offset, Rig, RigCamera
from hgs_nerfstudio.geometry.fan import Fan
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.plugin import cameras
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.sensors.optics import directions_of, fan_of
from tests.support.helpers import files_below, hgs, psnr
from tests.support.truth import cast_along

SIZE, FOCAL = (96, 64), 70.0
PIXELS = np.indices(SIZE).T + 0.5


def opencv_rays(k1=0, k2=0, p1=0, p2=0):
    matrix = np.array([[FOCAL, 0, SIZE[0] / 2], [0, FOCAL, SIZE[1] / 2], [0, 0, 1]])
    coarse = cv2.undistortPoints(PIXELS.reshape(-1, 1, 2), matrix, np.array([k1, k2, p1, p2], float))
    return np.dstack([coarse.reshape(*SIZE[::-1], 2), np.ones(SIZE[::-1])])


def equidistant_rays(degrees):
    x, y = np.moveaxis((PIXELS - np.array(SIZE) / 2) * np.radians(degrees) / SIZE[0], -1, 0)
    turns = Rotation.from_rotvec(np.dstack([-y, x, 0 * x]).reshape(-1, 3))
    return turns.apply([0, 0, 1]).reshape(*x.shape, 3)


LENSES = {
    "radial": (RigCamera(size=SIZE, fx=FOCAL, k1=0.25), opencv_rays(k1=0.25)),
    "tangential": (RigCamera(size=SIZE, fx=FOCAL, p1=0.05, p2=-0.05), opencv_rays(p1=0.05, p2=-0.05)),
    "fisheye": (RigCamera(size=SIZE, lens="fisheye", fov=100), equidistant_rays(100)),
    "beyond 180°": (RigCamera(size=SIZE, lens="fisheye", fov=220), equidistant_rays(220)),
}


@pytest.mark.parametrize("name", LENSES)
def test_a_lens_shows_what_the_ray_caster_sees_along_its_rays(run, name):
    camera, rays = LENSES[name]
    np.testing.assert_allclose(directions_of(camera.optics), rays, atol=6e-3)
    (frame,) = run.rigged(run.frames("train")[7:8], {"own": replace(camera, mount=Mount(pitch=-5, roll=10))})
    rgb, depth = cast_along(frame.camera.position, rays @ frame.camera.rotation.T)
    rgb = cv2.blur(rgb, (3, 3))
    view, pinhole = run.render(frame, enhance=False), run.render(frame.camera, enhance=False)
    assert psnr(view.rgb, rgb) > max(17, psnr(pinhole.rgb, rgb) + 1)
    is_near = (depth > 0) & (depth < 12)
    # The rest is hedge and coarse road, whose depths are rough through any lens.
    assert (np.abs(view.depth - depth)[is_near] / depth[is_near] < 0.03).mean() > 0.4


@settings(max_examples=10)
@given(st.floats(0.05, 3), st.integers(0, 1000))
def test_a_fans_faces_sample_each_of_its_rays(spread, seed):
    rays = np.random.default_rng(seed).normal(size=(5, 7, 3)) * spread + [0, 0, 1]
    fan = Fan(rays, 30)
    found = fan.joined([face.sample(face.camera.rays(), "bilinear") * face.slants[:, None] for face in fan.faces])
    np.testing.assert_allclose(found, rays, atol=1e-4)


def test_a_lens_has_no_rays_where_its_polynomial_folds_back():
    rays = directions_of(RigCamera(size=SIZE, fx=FOCAL, k1=-0.4).optics)
    # r − 0.4 r³ peaks at 0.609.
    radii = np.linalg.norm(PIXELS - np.array(SIZE) / 2, axis=-1) / FOCAL
    assert np.isnan(rays[radii > 0.612]).all() and np.isfinite(rays[radii < 0.6]).all()


@pytest.mark.parametrize("model", ["OPENCV", "OPENCV_FISHEYE"])
@pytest.mark.parametrize("turns", [0, 1, 3])
def test_a_captures_own_lens_sends_each_ray_to_its_photographs_pixel(model, turns):
    lens = Lens(model, *SIZE, (FOCAL, 66, 45, 33, -0.1, 0.02, 0.01, -0.02))
    frame = Frame("a.png", lens.pinhole(np.eye(4)), lens, None).turned(turns)
    rays = np.rot90(fan_of(frame).directions, -turns) @ frame.camera.rotation.T
    np.testing.assert_allclose(lens.project((rays / rays[..., 2:]).reshape(-1, 3)), PIXELS.reshape(-1, 2), atol=0.02)


def test_a_mount_turns_right_then_up_then_rolls():
    right, _, ahead, place = Mount(1, 2, 3, yaw=90, pitch=30, roll=90).pose[:3].T
    np.testing.assert_allclose([ahead, right, place], [[0.866, -0.5, 0], [0.5, 0.866, 0], [1, -2, 3]], atol=1e-3)


def test_a_rig_renders_to_a_scene_whose_cameras_render_the_same(trained, tmp_path):
    (tmp_path / "rig.yaml").write_text(
        "height: 0.2\ncameras:\n  plain: {size: [48, 32], fx: 30}\n  barrel: {size: [48, 32], fx: 30, k1: -0.1}\n"
        "  eye:\n    size: [48, 32]\n    fx: 30\n    lens: fisheye\n"
    )
    command = "render", "--load-config", trained, "--no-enhance"
    hgs(
        *command, "--split", "train", "--rig", tmp_path / "rig.yaml", "--scene", "--classes", "--output", tmp_path / "a"
    )
    hgs(*command, "--cameras", tmp_path / "a/transforms.json", "--output", tmp_path / "b")
    names = files_below(tmp_path / "b")
    assert len(names) == 36 == len(json.loads((tmp_path / "a/transforms.json").read_text())["frames"])
    first, again = ([images.read_rgb(tmp_path / side / name) / 255 for name in names[::12]] for side in "ab")
    assert all(psnr(a + 1e-4, b) > 50 for a, b in zip(first, again, strict=True))
    assert all(psnr(first[index], first[index - 1]) < 32 for index in range(3))


def test_nerfstudios_fisheye_keeps_its_lens():
    focal = SIZE[0] / np.radians(220)
    camera = Cameras(torch.eye(4)[None, :3], focal, focal, 48.0, 32.0, *SIZE, camera_type=CameraType.FISHEYE)
    np.testing.assert_allclose(cameras.fan_of(camera).directions, equidistant_rays(220), atol=1e-4)
    with pytest.raises(HgsError, match="ORTHOPHOTO"):
        cameras.fan_of(Cameras(torch.eye(4)[None, :3], 9.0, 9.0, 4.0, 4.0, 8, 8, camera_type=CameraType.ORTHOPHOTO))


def test_the_presets_read():
    assert Rig.read("truck") == Rig(offset=Offset(pitch=-5, height=1, forward=1))
    assert len(Rig.read("surround").cameras) == 5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cameras: [front]", "must give each one's name"),
        ("cameras: {a: {fow: 70}}", "under a.*fow.*Is it fov"),
        ("cameras: {a: {fov: 200}}", "under a.*below 180"),
        ("cameras: {a: {fov: 60, fx: 300}}", "not both"),
        ("cameras: {a: {size: [99999, 99999]}}", "limit"),
        ("cameras: {a: {mount: {roll: .nan}}}", "finite"),
        ("cameras: {../a: {}}", "only letters"),
        ("cameras: {a: {}}\nlidars: {A: {}}", "name of its own"),
        ("cameras:\n  a: {fov: 60}\n  a: {fov: 90}", "twice"),
        ("lidars: {a: {beams: 100000000}}", "1 to 512"),
        ("camera: {a: {}}", "no option"),
    ],
)
def test_a_bad_rig_names_its_file_and_its_fault(tmp_path, text, words):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(HgsError, match=f"(?s)rig.yaml.*{words}"):
        Rig.read(tmp_path / "rig.yaml")
