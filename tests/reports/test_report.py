"""The report, as a browser shows it."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.scene.options import SceneOptions
from tests.support.browser import pixels
from tests.support.helpers import hgs, needs_program, small_config

pytestmark = needs_program("chromium")
AWKWARD_NAME = "=1+<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def report(trained, tmp_path_factory):
    """Of two runs that have one name."""
    folder = tmp_path_factory.mktemp("report")
    runs = [shutil.copytree(trained.parent, folder / side / AWKWARD_NAME / "method/run") for side in "ab"]
    hgs("report", "--load-config", *runs, "--output", folder / "a #1.html", "--lpips", "none", "--every", 6)
    return folder / "a #1.html"


def test_it_stands_alone_compares_runs_and_keeps_names_as_text(report, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("h2").all_inner_texts()[:2] == [f"{number}. {AWKWARD_NAME}/method/run" for number in (1, 2)]
    figures = json.loads(report.with_suffix(".json").read_text())["runs"][0]
    means = [f"{own['full']['psnr']:.2f}" for own in figures["summary"]["enhanced"].values()]
    joint = page.locator("#runs tr").nth(1).locator("td").all_inner_texts()
    assert joint[1:] == [*means[::-1], "street", "300", "192×108", "compact", "6 of 36"]
    rows = list(csv.DictReader(report.with_suffix(".csv").read_text().splitlines()))
    assert len({row["run"] for row in rows}) == 2
    assert float(rows[0]["psnr"]) == figures["frames"]["splat"][0]["full"]["psnr"]
    assert page.get_by_role("link", name=".csv").evaluate("link => link.href") == report.with_suffix(".csv").as_uri()


def test_the_worst_frames_and_the_chart_say_where_they_are(report, run, page):
    page.goto(report.as_uri())
    caption = page.locator("figcaption", has_text="No. 1").first.inner_text()
    along, right, name = re.fullmatch(
        r"No. 1: (\d+) m along, (.+) m right. The enhanced render's .*\. (.+)", caption
    ).groups()
    x, y, _ = next(frame for frame in run.frames() if frame.stem == name).camera.position
    np.testing.assert_allclose([float(along), float(right)], [x, 3.2 - y], atol=0.6)
    chart = page.locator("svg").first
    assert {"0", "2", "4", "6", "Distance aside (m)", "psnr (dB)"} <= set(chart.locator("text").all_text_contents())
    assert len(set(chart.locator("circle").evaluate_all("dots => dots.map(dot => dot.getAttribute('fill'))"))) == 3


def test_a_picture_is_dragged_and_its_menus_stay_true_after_back(report, page):
    page.goto(report.as_uri())
    figure, seen = page.locator(".comparison").nth(2), {}
    stack = figure.locator(".stack")
    for split in ("0", "100"):
        figure.locator("input").fill(split)
        seen[split] = pixels(stack.screenshot())
    box = stack.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 60)
    page.mouse.up()
    halved = pixels(stack.screenshot())
    assert not np.array_equal(seen["0"][:, 10:-10], seen["100"][:, 10:-10])
    assert np.array_equal(halved[:, 10:200], seen["100"][:, 10:200])
    assert np.array_equal(halved[:, -200:-10], seen["0"][:, -200:-10])
    assert (halved[5:-5] == 255).all((0, 2)).any()
    figure.locator("select").first.select_option("splat")
    expect(figure.locator("img.left")).to_have_attribute("alt", "splat")
    page.goto("about:blank")
    page.go_back()
    expect(figure.locator("img.left")).to_have_attribute("alt", figure.locator("select").first.input_value())


def test_it_fits_a_phone_and_follows_a_dark_theme(report, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    for table in ("#runs", ".scores"):
        box = page.locator(f"{table} .main").first.bounding_box()
        assert box["x"] + box["width"] < 390
    assert np.median(pixels(page.screenshot())) < 60


def test_a_drive_with_no_targets_and_no_enhancer_gets_a_page_of_its_own(street, page, tmp_path, capsys):
    shutil.copytree(street / "clip_0", tmp_path / "scene/clip_0")
    run = training.train(small_config(2, pipeline__enhancer__model="none"), SceneOptions(tmp_path / "scene"), tmp_path)
    (tmp_path / "scene/transforms.json").write_text('{"assumptions": ["The lane is <3.5> m wide."]}')
    hgs("report", "--load-config", run, "--output", tmp_path / "a.html", "--lpips", "none", "--every", 6)
    assert "a.csv and a.json" in capsys.readouterr().err
    page.goto((tmp_path / "a.html").as_uri())
    assert set(page.locator("option").all_inner_texts()) == {"confidence", "splat", "real", "masked"}
    expect(page.locator("li")).to_have_text("The lane is <3.5> m wide.")
    expect(page.locator("figcaption").first).to_contain_text(re.compile(r"0 m along, 3\.[456] m right"))
