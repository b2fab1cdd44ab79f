"""nerfstudio's viewer, in headless Chromium."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from nerfstudio.configs.base_config import ViewerConfig
from playwright.sync_api import expect

from hgs_nerfstudio import Offset
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.synthetic.capture import build_street, ensure_capture
from tests.support.helpers import SMALL_OPTIONS, SMALL_STREET, command, flags, needs_program, small_config, wait_until
from tests.support.viewers import Viewing, free_port, listening_on, serving

pytestmark = needs_program("chromium")


def test_the_viewer_takes_a_host_that_the_user_names(monkeypatch):
    config = small_config(1)
    for words, host in (([], "127.0.0.1"), (["--viewer.websocket_host=0.0.0.0"], "0.0.0.0")):
        monkeypatch.setattr(sys, "argv", ["ns-viewer", *words])
        config.viewer = ViewerConfig()
        assert config.viewer.websocket_host == host


@pytest.mark.usefixtures("trained")  # It leaves the seed in the cache.
def test_training_shows_its_viewer_on_loopback_and_ends_by_itself(street, tmp_path):
    options = SMALL_OPTIONS | {"data": street, "output-dir": tmp_path, "max-num-iterations": 40}
    words = command("ns-train", "hybrid-gs-lite", *flags(options), "--viewer.websocket-port", free_port())
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            assert wait_until(lambda: listening_on(process)) == ["127.0.0.1"]
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_a_rig_is_viewed_while_it_trains(page, tmp_path):
    rig = replace(SMALL_STREET, routes=("left",), frames=6, camera_yaws=(0, 40))
    ensure_capture(rig, tmp_path / "rig")
    options = SMALL_OPTIONS | {"data": tmp_path / "rig", "output-dir": tmp_path, "max-num-iterations": 20_000}
    frames = SceneOptions(tmp_path / "rig").read().train
    with serving("ns-train", "hybrid-gs-lite", *flags(options), "--viewer.websocket-port") as address:
        tab = Viewing(page, address)
        page.get_by_role("button", name="Pause Training").click()
        for sensor in ("CAMERA_FRONT", "CAMERA_1"):
            tab.choose("Drive", f"Train {sensor}")
            camera = next(frame.camera for frame in frames if frame.sensor == sensor)
            tab.wait_to_show(build_street(rig).render(tab.fitted(camera)).rgb, 15)
        page.get_by_role("button", name="Resume Training").click()


def has_depth_beside_splats(seen):
    """On the left, the sky is black and the near road is warm. On the right, the road is grey."""
    sky, near, road = (np.median(patch, axis=(0, 1)) for patch in (seen[:4, 42:46], seen[-6:, 20:45], seen[-6:, 55:90]))
    return sky.max() < 0.1 and near[0] > 2 * near[2] and np.ptp(road) < 0.1


def test_the_viewer_shows_the_street_through_every_control(run, street, trained, page):
    first, target = run.frames("train")[0], run.frames()[0]
    with serving("ns-viewer", "--load-config", trained, "--viewer.websocket-port") as address:
        tab = Viewing(page, address)
        tab.wait_for_view(run, first)
        expect(page.get_by_text("Step: 300")).to_be_visible()
        expect(page.get_by_role("button", name="Pause Training")).to_be_hidden()

        tab.choose("Drive", "Target clip_1")
        tab.type("Right (m)", "-3")
        tab.type("Ahead (m)", "6")
        moved = run.moved([target], Offset(lateral=-3, forward=6))[0]
        tab.wait_for_view(run, moved)
        page.get_by_text("Markers").click()
        expect(page.get_by_text("The reference is")).to_contain_text(run.frames("train")[5].name)
        for switch in ("Reference", "Pseudo views", "Cameras"):
            tab.control(switch).check()
        tab.wait_for_view(run, moved)

        other = Viewing(page.context.new_page(), address)
        other.wait_for_view(run, first)
        expect(other.control("Right (m)")).to_have_value("0")
        other.type("Yaw (°)", "20")
        other.page.close()
        tab.wait_for_view(run, moved)

        tab.control("Enable").check()
        tab.choose("Output type", "depth")
        wait_until(lambda: has_depth_beside_splats(tab.canvas()), 60)
        tab.control("Enable").uncheck()
        tab.choose("Output type", "rgb")

        page.get_by_role("tab", name="Render").click()
        while page.get_by_role("button", name="Preview Render").is_disabled():
            page.get_by_role("button", name="Add Keyframe").click()
            page.wait_for_timeout(500)
        page.get_by_role("button", name="Generate Command").click()
        words = shlex.split(page.get_by_text("ns-render camera-path").inner_text())
        (path,) = trained.parent.glob("camera_paths/*.json")
        assert str(path) in words and words[-1] == "rgb_raw" and not (street / "camera_paths").exists()
        camera = json.loads(path.read_text())["camera_path"][0]
        assert (camera["fov"], camera["render_time"]) == (
            pytest.approx(np.degrees(first.camera.vertical_fov), abs=0.1),
            0,
        )
        page.get_by_role("button", name="Close").click()

        tab.choose("Camera type", "Equirectangular")
        page.get_by_role("button", name="Preview Render").click()
        # Straight up is the whole top row, and straight down the bottom one.
        wait_until(lambda: (seen := tab.canvas())[12].min() > 0.5 and np.ptp(seen[-12], axis=0).max() < 0.2, 60)
