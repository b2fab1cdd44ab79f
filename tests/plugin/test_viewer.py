"""The report and the viewer, in headless Chromium."""

import socket
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from hgs_nerfstudio import Offset
from hgs_nerfstudio.imaging import images
from tests.support.browser import pixels
from tests.support.helpers import command, needs_program, psnr, wait_until

pytestmark = needs_program("chromium")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def viewer(trained):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = "--viewer.websocket-host", "127.0.0.1", "--viewer.websocket-port", port
    with subprocess.Popen(
        command("ns-viewer", "--load-config", trained, *options), stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_the_viewer_jumps_slides_enhances_and_names_its_reference(viewer, run, page, tmp_path):
    def control(label):
        return page.locator(f"label:text-is({label!r})").locator("xpath=../../..").locator("input:visible").first

    def canvas():
        return images.resize(pixels(page.locator("canvas").last.screenshot()), (96, 72)) / 255

    def shows(frame):
        width, height = (page.locator("canvas").last.bounding_box()[side] for side in ("width", "height"))
        wide = round(frame.camera.height * width / height)
        camera = replace(frame.camera, width=wide, cx=wide / 2).resized(384, 288)
        return psnr(canvas(), images.resize(run.render(camera, enhance=False).rgb, (96, 72))) > 24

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
    page.screenshot(path=tmp_path / "viewer.png")
