import numpy as np
import pytest

from hgs_nerfstudio.evaluation.markings import Tally, tally_markings


def road(*columns, width=480):
    """Lines four pixels wide run down its lowest hundred rows."""
    rgb = np.full((270, 480, 3), 110, np.uint8)
    for column in columns:
        rgb[170:, column : column + 4] = 220
    return rgb.repeat(width // 480, 0).repeat(width // 480, 1)


def test_a_line_counts_within_three_pixels_at_any_size():
    assert tally_markings(road(103), road(100), None) == (400, 400, 400, 400)
    assert tally_markings(road(105, width=960), road(100, width=960), None) == (400, 200, 400, 200)
    assert tally_markings(road(100), road(100, 300), None).f1 == pytest.approx(2 / 3)
    assert tally_markings(road(120), road(100), None).f1 == 0


def test_masked_paint_the_sky_and_leaves_do_not_count():
    photograph, keep = road(100, 300), np.ones((270, 480), bool)
    keep[:, 290:320] = False
    photograph[:100, 200:204], photograph[170:, 400:404] = 250, (170, 230, 60)
    assert tally_markings(road(100), photograph, keep) == (400, 400, 400, 400)


def test_frames_are_pooled_by_their_pixels():
    assert Tally.total([(90, 90, 90, 90), (10, 0, 10, 0), (0, 0, 0, 0)]).f1 == pytest.approx(0.9)
