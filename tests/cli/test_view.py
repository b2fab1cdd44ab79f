"""hgs view, in headless Chromium."""

import numpy as np
from playwright.sync_api import expect

from tests.support.helpers import needs_program, wait_until
from tests.support.viewers import Viewing, serving


@needs_program("chromium")
def test_a_packed_street_plays_its_traffic_and_shows_its_classes(busy, page, tmp_path):
    busy.pack(tmp_path / "street.hgs")
    frame = busy.frames("train")[0]
    with serving("hgs", "view", "--load-config", tmp_path / "street.hgs", "--port") as address:
        tab = Viewing(page, address)
        tab.wait_for_view(busy, frame, time=0)
        tab.control("Traffic").uncheck()
        tab.wait_for_view(busy, frame)
        tab.control("Traffic").check()
        tab.type("Time (s)", "0.9")
        tab.wait_for_view(busy, frame, time=0.9)
        tab.control("Enhance at rest").check()
        tab.control("Play").check()
        expect(tab.control("Time (s)")).not_to_have_value("0.9")
        tab.choose("Output", "classes")
        road = np.array([128, 64, 128]) / 255
        wait_until(lambda: np.abs(tab.canvas()[50, 40] - road).max() < 0.05, 60)
        Viewing(page, address).wait_for_view(busy, frame, time=0)
