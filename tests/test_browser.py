"""The report and the viewer, in headless Chromium."""

import csv
import io
import json
import shutil
import socket
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from helpers import command, hgs, needs_program, psnr, refusal, wait_until
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from hgs_nerfstudio import Offset, images

pytestmark = needs_program("chromium")
AWKWARD_NAME = "=1+<img src=x onerror=document.title=1>"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1")), lambda route: route.abort())
        yield page
        browser.close()


def pixels(screenshot):
    return np.asarray(Image.open(io.BytesIO(screenshot)).convert("RGB"))


def test_the_report_stands_alone_compares_and_keeps_names_as_text(trained, page, tmp_path):
    second = shutil.copytree(trained.parent, tmp_path / AWKWARD_NAME / "method/run") / "config.yml"
    arguments = (
        "report",
        "--load-config",
        trained,
        second,
        "--output",
        tmp_path / "a.html",
        "--lpips",
        "none",
        "--every",
        6,
    )
    hgs(*arguments)
    assert "--overwrite" in refusal(*arguments)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "a.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("h2").all_inner_texts()[1] == f"{AWKWARD_NAME}/method/run"
    figures = json.loads((tmp_path / "a.json").read_text())["runs"][0]
    expect(page.locator("table").nth(1)).to_contain_text(
        f"{figures['summary']['enhanced']['training views']['full']['psnr']:.2f}"
    )
    assert page.locator("circle").count() == 2 * 6
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows[-1]["run"].startswith("'=1+")
    assert float(rows[0]["psnr"]) == figures["frames"]["splat"][0]["full"]["psnr"]

    figure, seen = page.locator(".comparison").nth(2), {}
    for split in ("0", "100", "50"):
        figure.locator("input").fill(split)
        seen[split] = pixels(figure.locator(".stack").screenshot())

    def assert_shows(picture, shown, hidden, part=np.s_[:]):
        """Likeness, since screenshots of one picture are not always equal to the last bit."""
        like, unlike = (np.abs(picture[part].astype(int) - seen[split][part]).mean() for split in (shown, hidden))
        assert like < unlike / 3

    assert_shows(seen["50"], "100", "0", np.s_[:, :200])
    assert_shows(seen["50"], "0", "100", np.s_[:, -200:])
    figure.locator("select").first.select_option("enhanced")
    assert_shows(pixels(figure.locator(".stack").screenshot()), "0", "100")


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
