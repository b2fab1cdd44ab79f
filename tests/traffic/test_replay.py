"""A van that was labelled and scanned, against the ray caster's truth."""

import json

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from hgs_nerfstudio import Offset, Run
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from tests.support.busy import to_truth, truth_of
from tests.support.drive import VAN, VANS, drive, van_poses
from tests.support.helpers import ROOT, files_below, hgs, in_process, psnr, refusal
from tests.support.truth import OFFSETS


def test_what_moves_is_an_actor_and_what_is_parked_is_not(busy):
    (actor,) = busy.actors
    np.testing.assert_allclose(actor.size, VAN)
    assert (actor.number, actor.kind) == (1, "Van")
    for time in (0, 0.45, 0.9):
        np.testing.assert_allclose(to_truth(busy) @ actor.box_at(time).pose, van_poses(time)["moving"], atol=0.15)


def test_a_frame_shows_the_traffic_of_its_time_and_a_camera_none(busy):
    frame = busy.frames("test")[5]
    truth, empty = truth_of(busy, frame.camera, frame.time), truth_of(busy, frame.camera, None)
    assert frame.time == pytest.approx(0.5, abs=1e-4)
    assert psnr(busy.render(frame).rgb, truth.rgb, truth.moving) > 20
    np.testing.assert_array_equal(busy.render(frame.camera, time=frame.time).rgb, busy.render(frame).rgb)
    without = busy.render(frame.camera)
    assert not without.labels and not without.instances.any()
    assert psnr(without.rgb, empty.rgb, truth.moving) > psnr(without.rgb, truth.rgb, truth.moving) + 3
    # The van is red, and nothing of it lies on the road.
    redness = without.rgb[..., 0] - without.rgb[..., 1]
    assert np.quantile(redness[truth.moving], 0.98) < 0.15


@pytest.mark.parametrize("offset", [Offset(), *OFFSETS], ids=range(6))
def test_labels_are_right_under_every_offset(busy, offset):
    frame = busy.moved(busy.frames("train"), offset)[4]
    view, truth = busy.render(frame, enhance=False), truth_of(busy, frame.camera, frame.time)
    (label,) = view.labels
    shown = view.instances == label.number
    assert (shown & truth.moving).sum() / (shown | truth.moving).sum() > 0.8
    rows, columns = np.nonzero(truth.moving)
    np.testing.assert_allclose(label.rectangle, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2)
    true_pose = van_poses(frame.time)["moving"]
    np.testing.assert_allclose(to_truth(busy) @ label.box.pose, true_pose, atol=0.15)
    np.testing.assert_allclose(to_truth(busy)[:3, :3] @ label.velocity, VANS["moving"][2] * true_pose[:3, 0], atol=0.6)
    assert np.median(np.abs(view.depth - truth.depth)[shown & truth.moving]) < 0.3
    assert label.visibility > 0.95


def test_the_side_that_no_frame_saw_takes_after_the_other(busy):
    frame = busy.moved(busy.frames("train"), Offset(lateral=6.5, forward=4, yaw=-30))[4]
    view, truth = busy.render(frame, enhance=False), truth_of(busy, frame.camera, frame.time)
    shown = (view.instances == 1) & truth.moving
    assert shown.sum() > 0.7 * truth.moving.sum() > 200
    np.testing.assert_allclose(np.median(view.rgb[shown], 0), np.median(truth.rgb[shown], 0), atol=0.12)


def test_its_shadow_goes_with_it(busy):
    camera = busy.moved(busy.frames("train"), Offset(height=2, pitch=-10, forward=-2))[0].camera

    def darkened(time):
        view = busy.render(camera, False, time)
        is_darker = (view.rgb < 0.9 * busy.render(camera, False).rgb).all(-1) & (view.instances == 0)
        return np.nonzero(is_darker)[0].max(), np.nonzero(view.instances)[0].max()

    (near_shadow, near_foot), (far_shadow, far_foot) = darkened(0), darkened(0.9)
    assert abs(near_shadow - near_foot) < 3 and abs(far_shadow - far_foot) < 3 and far_shadow < near_foot - 8


def test_a_pack_holds_its_actors(busy, tmp_path):
    busy.pack(tmp_path / "street.hgs")
    found, expected = (run.render(run.frames("test")[3], False) for run in (Run(tmp_path / "street.hgs"), busy))
    assert psnr(found.rgb, expected.rgb) > 40 and (found.instances == expected.instances).mean() > 0.999
    np.testing.assert_allclose(found.labels[0].box.pose, expected.labels[0].box.pose, atol=1e-5)


def test_render_writes_labels_and_empties_the_street_when_asked(busy, tmp_path):
    command = "render", "--load-config", busy.file.parents[1], "--no-enhance", "--output", tmp_path
    frame = busy.frames("test")[2]
    hgs(*command, "--labels", "--instances")
    view, written = busy.render(frame, False), json.loads((tmp_path / f"labels/{frame.stem}.json").read_text())
    assert written["time"] == frame.time and written["actors"][0]["rectangle"] == list(view.labels[0].rectangle)
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / f"instances/{frame.stem}.png")), view.instances)
    hgs(*command, "--no-traffic")
    assert psnr(images.read_rgb(tmp_path / f"{frame.stem}.png") / 255, busy.render(frame.camera, False).rgb) > 45
    assert not [name for name in files_below(tmp_path) if name.startswith(("labels", "instances"))]
    assert "one of them" in refusal(*command, "--no-traffic", "--scenario", ROOT / "examples/cut_in.yaml")


def test_an_export_has_each_actor_with_its_trajectory(busy, tmp_path):
    command = "export", "--load-config", busy.file.parents[1], "--output"
    hgs(*command, tmp_path / "all.ply")
    (entry,) = json.loads((tmp_path / "all-actors/trajectories.json").read_text())["actors"]
    vertices = PlyData.read(tmp_path / "all-actors" / entry["file"])["vertex"]
    np.testing.assert_allclose([np.ptp(vertices[axis]) for axis in "xyz"], VAN, atol=0.35)
    np.testing.assert_allclose(to_truth(busy) @ entry["poses"][3], van_poses(entry["times"][3])["moving"], atol=0.15)
    hgs(*command, tmp_path / "bare.ply", "--no-sky", "--no-invented", "--no-traffic")
    whole, bare = (PlyData.read(tmp_path / name)["vertex"] for name in ("all.ply", "bare.ply"))
    assert whole["invented"].any() and not bare["invented"].any()
    assert np.ptp(bare["z"]) < 500 < np.ptp(whole["z"]) and not (tmp_path / "bare-actors").exists()


def test_nerfstudios_own_render_shows_each_frames_traffic(busy, tmp_path):
    options = "--output-path", tmp_path, "--rendered-output-names", "rgb_raw", "--image-format", "png"
    in_process("ns-render", "dataset", "--load-config", busy.file.parents[1] / "config.yml", *options)
    picture = images.read_rgb(sorted(tmp_path.rglob("*.png"))[7]) / 255
    assert psnr(picture, busy.render(busy.frames("test")[7], False).rgb) > 38
    assert len(drive()) == len(list(tmp_path.rglob("*.png")))


@pytest.mark.parametrize("time", [np.nan, np.inf, 1.3e9])
def test_a_time_that_is_not_the_streets_is_refused(busy, time):
    with pytest.raises(HgsError, match="seconds from the first training frame"):
        busy.render(busy.frames("train")[0].camera, time=time)
