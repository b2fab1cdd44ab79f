import json
import shutil

import av
import numpy as np
import pytest

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.reader import read_scene
from tests.support import layouts
from tests.support.helpers import files_below, hgs, psnr, refusal, snapshot
from tests.support.truth import TRUTH


def test_render_writes_one_png_a_camera_and_continues_without_going_stale(trained, run, tmp_path, capsys):
    arguments = "render", "--load-config", trained, "--output", tmp_path
    hgs(*arguments, "--no-enhance")
    frames = run.frames()
    assert files_below(tmp_path) == [f"{frame.stem}.png" for frame in frames]
    first = tmp_path / "clip_1/1000001000000000/CAMERA_FRONT.png"
    assert psnr(images.read_rgb(first) / 255, run.render(frames[0].camera).rgb_raw) > 55
    hgs(*arguments)
    assert psnr(images.read_rgb(first) / 255, run.render(frames[0].camera).rgb) > 55
    first.unlink()
    hgs(*arguments)
    assert "23 of 24 renders are up to date" in capsys.readouterr().err
    images.write_image(first, np.zeros((2, 2), np.uint8))
    assert "--overwrite" in refusal(*arguments)
    assert images.read_rgb(first).shape == (2, 2, 3)


def test_a_trucks_renders_are_a_scene_with_metric_depth_and_video(trained, run, tmp_path):
    extras = "--depth", "--opacity", "--video", "--scene"
    hgs(
        "render",
        "--load-config",
        trained,
        "--split",
        "train",
        "--rig",
        "truck",
        "--lateral",
        1,
        "--output",
        tmp_path,
        *extras,
    )
    scene, source = read_scene(tmp_path), run.frames("train")[4]
    frame = scene.train[4]
    assert (scene.metres_per_unit, frame.timestamp) == (pytest.approx(1), 1e9 + 0.4)
    np.testing.assert_allclose(frame.camera.position - source.camera.position, [1, -1, 1], atol=0.05)
    assert np.degrees(np.arcsin(frame.camera.rotation[2, 2] - source.camera.rotation[2, 2])) == pytest.approx(
        -5, abs=0.1
    )
    depth, truth = np.load(tmp_path / f"depth/{frame.stem}.npy"), TRUTH.render(frame.camera).depth
    is_near = (truth > 0) & (truth < 30)
    assert np.median(np.abs(depth[is_near] / truth[is_near] - 1)) < 0.04
    assert images.read_rgb(tmp_path / f"opacity/{frame.stem}.png").mean() > 250
    with av.open(str(tmp_path / "clip_0_CAMERA_FRONT.mp4")) as video:
        pictures = [picture.to_ndarray(format="rgb24") for picture in video.decode(video=0)]
    assert len(pictures) == 12
    assert psnr(pictures[4] / 255, frame.load().rgb / 255) > 27


def test_own_cameras_render_after_the_run_and_its_data_have_moved(trained, run, street_copy, tmp_path):
    camera = run.frames()[2].camera.resized(101, 77)
    lens = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy, "w": 101, "h": 77}
    entry = {"file_path": "../../../escape.png", "transform_matrix": (camera.pose * [1, -1, -1, 1]).tolist()}
    (tmp_path / "own.json").write_text(json.dumps(lens | {"frames": [entry]}))
    moved = shutil.copytree(trained.parent, tmp_path / "elsewhere") / "config.yml"
    hgs(
        "render",
        "--load-config",
        moved,
        "--data",
        street_copy,
        "--cameras",
        tmp_path / "own.json",
        "--output",
        tmp_path / "out",
    )
    assert files_below(tmp_path / "out") == ["escape.png"]
    assert psnr(images.read_rgb(tmp_path / "out/escape.png") / 255, run.render(camera).rgb) > 45


def test_the_users_own_files_are_never_replaced(packed, tmp_path):
    arguments = "render", "--load-config", packed, "--split", "train", "--no-enhance", "--output", tmp_path
    hgs(*arguments)
    theirs = {"--scene": "transforms.json", "--video": "clip_0_CAMERA_FRONT.mp4"}
    theirs["--depth"] = "depth/clip_0/1000000000000000/CAMERA_FRONT.npy"
    for option, name in theirs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("mine")
        before = snapshot(tmp_path)
        assert name in refusal(*arguments, option, "--lateral", 1)
        assert snapshot(tmp_path) == before
    hgs(*arguments, "--lateral", 1)
    assert [(tmp_path / name).read_text() for name in theirs.values()] == ["mine"] * 3


def test_a_new_offset_leaves_nothing_of_the_old_one(packed, tmp_path):
    arguments = "render", "--load-config", packed, "--no-enhance", "--output", tmp_path
    hgs(*arguments)
    targets = files_below(tmp_path)
    hgs(*arguments, "--split", "train", "--depth", "--confidence", "--video", "--scene")
    everything = files_below(tmp_path)
    hgs(*arguments, "--split", "train")
    assert files_below(tmp_path) == everything
    assert "inputs" in refusal(*arguments, "--cameras", tmp_path / "transforms.json", "--scene", "--lateral", 2)
    hgs(*arguments, "--split", "train", "--lateral", 2)
    assert files_below(tmp_path) == [name for name in everything if name.startswith("clip_0/")] + targets


def test_own_cameras_with_a_lens_each_change_lane_in_one_video(packed, run, tmp_path):
    """As COLMAP makes them by default."""
    frames = run.frames("train")
    layouts.write_model(
        tmp_path / "own/sparse/0", {f"{i}.png": f.camera.pose for i, f in enumerate(frames)}, own_cameras=True
    )
    change = "--lateral", 3, "--lane-change", 8, "--video", "--scene", "--no-enhance"
    hgs("render", "--load-config", packed, "--cameras", tmp_path / "own", "--output", tmp_path / "out", *change)
    assert [path.name for path in (tmp_path / "out").glob("*.mp4")] == ["video.mp4"]
    moved = read_scene(tmp_path / "out").train
    shifts = [np.linalg.norm(a.camera.position - b.camera.position) for a, b in zip(frames, moved, strict=True)]
    assert (shifts[0], shifts[-1]) == pytest.approx((0, 3), abs=1e-6)
