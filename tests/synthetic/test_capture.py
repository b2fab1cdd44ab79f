"""The generated street."""

from dataclasses import replace

import numpy as np

from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.synthetic.capture import build_street, ensure_capture
from tests.support.helpers import SMALL_STREET, psnr


def test_flaws_are_mild_and_repeat_and_one_route_makes_a_scene(tmp_path):
    config = replace(SMALL_STREET, routes=("left",), frames=3, flaws=1.0)
    for name, layout in (("a", "para-lane"), ("b", "euvs")):
        ensure_capture(replace(config, layout=layout), tmp_path / name)
    frame, again = (read_scene(tmp_path / name).train[2] for name in "ab")
    rgb, keep = frame.load()
    assert np.array_equal(rgb, again.load().rgb)
    assert 20 < psnr(rgb / 255, build_street(config).render(frame.camera).rgb, keep) < 35
