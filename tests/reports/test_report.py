import csv
import json
import shutil

import numpy as np
from playwright.sync_api import expect

from tests.support.browser import pixels
from tests.support.helpers import hgs, needs_program

pytestmark = needs_program("chromium")
AWKWARD_NAME = "=1+<img src=x onerror=document.title=1>"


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

    assert not np.array_equal(seen["0"], seen["100"])
    assert np.array_equal(seen["50"][:, :200], seen["100"][:, :200])
    assert np.array_equal(seen["50"][:, -200:], seen["0"][:, -200:])
    figure.locator("select").first.select_option("enhanced")
    assert np.array_equal(pixels(figure.locator(".stack").screenshot()), seen["0"])
