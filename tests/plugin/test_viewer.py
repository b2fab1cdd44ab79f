"""The viewer, in headless Chromium."""

import signal
import socket
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest
from nerfstudio.configs.base_config import ViewerConfig
from playwright.sync_api import expect

from hgs_nerfstudio import Offset
from hgs_nerfstudio.imaging import images
from tests.support.browser import pixels
from tests.support.helpers import SMALL_OPTIONS, command, flags, needs_program, psnr, small_config, wait_until

pytestmark = needs_program("chromium")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening_on(process):
    return [each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]


@pytest.fixture
def viewer(trained):
    port = free_port()
    words = command("ns-viewer", "--load-config", trained, "--viewer.websocket-port", port)
    # A shell's background jobs, and so their children, ignore Ctrl-C.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as process:
        try:
            assert wait_until(lambda: listening_on(process)) == ["127.0.0.1"]
            yield f"http://127.0.0.1:{port}"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" not in process.communicate(timeout=60)[1]
            assert process.returncode
        finally:
            process.kill()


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


def test_the_viewer_jumps_slides_enhances_and_names_its_reference(viewer, run, street, trained, page):
    def control(label):
        return page.locator(f"label:text-is({label!r})").locator("xpath=../../..").locator("input:visible").first

    def canvas():
        return images.resize(pixels(page.locator("canvas").last.screenshot()), (96, 72)) / 255

    def shows(frame):
        width, height = (page.locator("canvas").last.bounding_box()[side] for side in ("width", "height"))
        wide = round(frame.camera.height * width / height)
        camera = replace(frame.camera, width=wide, cx=wide / 2).resized(384, 288)
        return psnr(canvas(), images.resize(run.render(camera, enhance=False).rgb, (96, 72))) > 24

    # The page comes up while the viewer may still be compiling its kernels.
    page.set_default_timeout(120_000)
    page.goto(viewer)
    page.get_by_role("button", name="Hide Train Cams").click()
    page.get_by_role("button", name="Go to camera").click()
    target = run.frames()[0]
    wait_until(lambda: shows(target), 60)
    expect(control("Reference")).to_have_value(run.frames("train")[0].name)
    control("Ahead (m)").fill("6")
    wait_until(lambda: shows(run.moved([target], Offset(forward=6))[0]), 60)
    expect(control("Reference")).to_have_value(run.frames("train")[5].name)
    for switch in ("Enhance at rest", "Pseudo views"):
        page.wait_for_timeout(1500)
        before = canvas()
        control(switch).check()
        wait_until(lambda before=before: np.abs(canvas() - before).mean() > 5e-4, 60)
    page.get_by_role("tab", name="Render").click()
    for _ in range(2):
        page.get_by_role("button", name="Add Keyframe").click()
    page.get_by_role("button", name="Generate Command").click()
    wait_until(lambda: list(trained.parent.glob("camera_paths/*.json")), 30)
    assert not (street / "camera_paths").exists()
