from hgs_nerfstudio.seeding.neighbours import keyframes, match_pairs
from tests.support.cameras import drive


def test_a_standing_car_counts_once_and_pairs_grow_linearly():
    moving = drive(20)
    assert keyframes([*moving[:10], *[moving[9]] * 100, *moving[10:]]) == [*range(10), *range(110, 120)]
    assert len(match_pairs(drive(2000))) < 4 * 2000
