"""hgs render, export and score, and the Python API, against the generated street's ground truth."""

import json
import runpy
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
from helpers import ROOT, SMALL_STREET, files_below, hgs, psnr, refusal
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr
from test_splats import read_splat_ply

from hgs_nerfstudio import HgsError, Offset, images
from hgs_nerfstudio.geometry import rig
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.street.capture import EUVS_FRAME, build_street, shots
from hgs_nerfstudio.street.terrain import Terrain, centre_line

TRUTH = build_street(SMALL_STREET)
# On a flat, straight street the vehicle's axes are the world's: ahead is x, right is −y, up is z.
OFFSETS = {
    Offset(lateral=3.2): ([0, -3.2, 0], [0, 0, 0]),
    Offset(height=1): ([0, 0, 1], [0, 0, 0]),
    Offset(forward=2): ([2, 0, 0], [0, 0, 0]),
    Offset(pitch=5): ([0, 0, 0], [0, -5, 0]),
    Offset(yaw=6): ([0, 0, 0], [0, 0, -6]),
}


def rig_frames(yaws, count=40, change=None):
    taken = shots(replace(SMALL_STREET, routes=("left",), camera_yaws=yaws, frames=count), Terrain())
    cameras = {(shot.channel, shot.number): change.camera(shot.camera) if change else shot.camera for shot in taken}
    return [Frame(f"{c}_{index}.png", camera, None, None, sensor=str(c)) for (c, index), camera in cameras.items()]


@pytest.mark.parametrize("offset", OFFSETS)
def test_a_rig_moves_as_one_body_in_a_tilted_world_that_is_not_metric(offset):
    shift, turn = OFFSETS[offset]
    turn, yaws = Rotation.from_rotvec(turn, degrees=True).as_matrix(), (-60.0, 0.0, 60.0)
    frames = rig_frames(yaws, change=EUVS_FRAME)
    vehicles = rig.vehicles(frames, 7.0)
    for frame, plain in list(zip(frames, rig_frames(yaws), strict=True))[30:33]:
        pivot = np.array([12.0, 3.2, 1.7])
        expected = pose_from(turn @ plain.camera.rotation, pivot + shift + turn @ (plain.camera.position - pivot))
        moved = EUVS_FRAME.inverse().camera(rig.moved(frame.camera, vehicles[frame.name], offset, 7.0))
        np.testing.assert_allclose(moved.pose, expected, atol=1e-6)


def test_a_lane_change_is_smooth_and_the_car_points_along_it():
    frames, offset = rig_frames((0.0,)), Offset(lateral=3.2, lane_change=24, lane_change_start=6)
    vehicles = rig.vehicles(frames, 1.0)
    cameras = [rig.moved(frame.camera, vehicles[frame.name], offset, 1.0) for frame in frames]
    left = np.array([camera.position[1] for camera in cameras])
    np.testing.assert_allclose(left[[0, 5, 15, 25, 39]], [3.2, 3.2, 1.6, 0, 0], atol=1e-9)
    np.testing.assert_allclose(
        [c.rotation[1, 2] / c.rotation[0, 2] for c in cameras], np.gradient(left, 1.2), atol=0.004
    )


@pytest.mark.parametrize("offset", OFFSETS)
def test_each_offset_shows_what_the_ray_caster_sees_there(run, offset):
    frame, (shift, turn) = run.frames("train")[3], OFFSETS[offset]
    rotation = Rotation.from_rotvec(turn, degrees=True).as_matrix() @ frame.camera.rotation
    truth = TRUTH.render(frame.camera.at(pose_from(rotation, frame.camera.position + shift))).rgb
    moved, unmoved = (run.render(run.moved([frame], change)[0].camera).rgb for change in (offset, Offset()))
    assert psnr(moved, truth) > psnr(unmoved, truth) + 2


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


def test_export_is_in_the_datasets_frame(trained, run, tmp_path):
    hgs("export", "--load-config", trained, "--output", tmp_path / "a.ply")
    camera = run.frames()[5].camera
    raster = rasterize(read_splat_ply(tmp_path / "a.ply"), camera, Settings(1, 0.2, antialiased=True))
    assert psnr(raster.rgb.clamp(0, 1), run.render(camera).rgb_raw) > 30
    assert "--overwrite" in refusal("export", "--load-config", trained, "--output", tmp_path / "a.ply")


def test_scores_by_level_from_a_run_or_its_renders(trained, run, street, tmp_path, capsys):
    hgs("score", "--load-config", trained, "--lpips", "vgg", "--every", 6, "--output", tmp_path / "run.json")
    assert "score_vgg" in capsys.readouterr().out
    summary = json.loads((tmp_path / "run.json").read_text())["summary"]
    assert list(summary) == ["training views", "level 1 (one lane over)", "level 2 (two lanes over)"]
    hgs("render", "--load-config", trained, "--output", tmp_path / "renders")
    arguments = "score", "--renders", tmp_path / "renders", "--data", street, "--lpips", "none", "--every", 6
    hgs(*arguments, "--output", tmp_path / "folder.json")
    pairs = [(images.read_rgb(tmp_path / f"renders/{f.stem}.png") / 255, f.load()) for f in run.frames()[12::6]]
    for figures in (summary, json.loads((tmp_path / "folder.json").read_text())["summary"]):
        level = figures["level 2 (two lanes over)"]
        assert level["full"]["psnr"] == pytest.approx(np.mean([psnr(a, b.rgb / 255) for a, b in pairs]), abs=1e-3)
        assert level["masked"]["psnr"] == pytest.approx(
            np.mean([psnr(a, b.rgb / 255, b.keep) for a, b in pairs]), abs=1e-3
        )
    (tmp_path / f"renders/{run.frames()[0].stem}.png").unlink()
    assert "lacks 1 renders" in refusal(*arguments)


def test_confidence_falls_as_true_error_rises(run):
    offsets = [Offset(lateral=x) for x in (0, 1, 3, 6)] + [Offset(yaw=x) for x in (25, 90, 180)] + [Offset(height=12)]
    cameras = [run.moved(run.frames("train")[5:6], offset)[0].camera for offset in offsets]
    renderings = [run.render(camera, enhance=False) for camera in cameras]
    confidences = [rendering.confidence.mean() for rendering in renderings]
    errors = [np.abs(r.rgb - TRUTH.render(camera).rgb).mean() for r, camera in zip(renderings, cameras, strict=True)]
    assert spearmanr(confidences, errors).statistic < -0.8
    assert confidences[0] > 0.9
    assert confidences[6] < 0.1


def test_a_bad_camera_is_refused(run):
    camera = run.frames()[0].camera
    for bad in (camera.at(camera.pose * np.nan), camera.at(2 * camera.pose), camera.resized(10**5, 10**5)):
        with pytest.raises(HgsError):
            run.render(bad)


def test_the_example_steers_back_into_its_lane(run):
    drive = runpy.run_path(str(ROOT / "examples/keep_lane.py"))["drive"]
    (start,) = run.moved(run.frames()[:1], Offset(lateral=0.7, yaw=3))
    asides = [abs(c.position[1] - centre_line(TRUTH.terrain, c.position[0])) for c in drive(run, start.camera, 11)]
    assert asides[-1] < 0.3 < asides[0]
