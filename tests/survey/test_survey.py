"""The survey against the ray caster's street, from pictures and depths that the ray caster gives."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.seeding.seed import SeedPoints
from hgs_nerfstudio.survey import ground_search
from hgs_nerfstudio.survey.ground_fit import ON_LIDAR, fit_ground
from hgs_nerfstudio.survey.painting import Keyframe
from hgs_nerfstudio.survey.paving import find_carriageway
from hgs_nerfstudio.survey.road_pattern import PLAIN_PERIOD, completed, dash_period, in_tone
from hgs_nerfstudio.survey.road_picture import Grain, RoadPicture, road_picture
from hgs_nerfstudio.survey.shading import find_shadings, unshaded
from hgs_nerfstudio.survey.verges import find_verges
from hgs_nerfstudio.synthetic.capture import CAMERA_HEIGHT, shots
from hgs_nerfstudio.synthetic.street import SyntheticStreet
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, ROAD_HALF_WIDTH, Terrain, centre_line, place
from tests.support.helpers import SMALL_STREET
from tests.survey.test_road import course_of

TERRAIN = Terrain(curve=0.004, climb=0.02, camber=0.02)


def on_road(alongs, lefts, up=0.0):
    return torch.tensor(np.array([place(TERRAIN, along, left, up) for along in alongs for left in lefts])).float()


@cache
def drive():
    """Along the middle lane, between two hedges: its keyframes, its course and the true ground."""
    street, keyframes = SyntheticStreet(TERRAIN, 2, 24.0), []
    street.weather = street.weather._replace(shadows=0.0, sheen=0.0)
    for shot in shots(replace(SMALL_STREET, frames=20, routes=("middle",), width=256, height=144), TERRAIN):
        rgb, depth, _ = street.render(shot.camera)
        inverse_depth = torch.from_numpy(np.where(depth > 0, 1 / depth.clip(1e-3), 0))
        keyframes.append(Keyframe(shot.camera, Photo(images.to_bytes(rgb), None), inverse_depth, "front"))
    cameras = [keyframe.camera for keyframe in keyframes]
    surface = on_road(np.arange(-20, 60, 0.5), np.arange(-9, 9, 0.5)).numpy()
    return keyframes, course_of(cameras), fit_ground(cameras, surface, CAMERA_HEIGHT, ON_LIDAR, [])


def test_false_matches_on_a_hedge_do_not_tilt_the_road(monkeypatch):
    keyframes, course, _ = drive()
    dashes = on_road([along + end for along in range(6, 30, 6) for end in np.linspace(0, 2.2, 20)], (-1.6, 1.6))
    false = torch.cat([on_road(np.arange(6, 30, 0.1), (7.5, 8.5), 0.1), on_road(np.arange(6, 30, 0.1), (-8,), -0.1)])
    monkeypatch.setattr(ground_search, "road_points", lambda *_: torch.cat([dashes, false]))
    cloud = on_road(np.arange(0, 30, 0.5), np.arange(-5, 5.1, 0.5)).numpy()
    seed = SeedPoints(Cloud.plain(cloud, np.zeros(cloud.shape, np.uint8)), {}, torch.zeros(0), torch.zeros(0, 3))
    ground = ground_search.find_ground(keyframes, seed, [course])
    # Two lines say nothing of the crown between them, but they do fix the tilt.
    left, right = (ground.height_above(on_road(range(8, 24), [side * 4.8])) for side in (1, -1))
    assert (left - right).abs().max() < 0.02
    assert ground.height_above(dashes).abs().max() < 0.02


def test_the_carriageway_ends_at_the_verges_which_stand_where_the_hedges_do():
    keyframes, course, ground = drive()
    carriageway, verges = find_carriageway(course, ground, keyframes), find_verges(course, ground, keyframes)
    assert (carriageway.beyond(on_road(range(-10, 25), (-5, 0, 5))) < 0).all()
    assert (carriageway.beyond(on_road(range(10, 25), (-7.5, 7.5))) > 0).all()
    x, y, _ = (points := verges.points()).T
    aside = (y - centre_line(TERRAIN, x.numpy())).abs()[(x > 10) & (x < 25)]
    # The kerb begins 2 cm short of the road's edge, and the hedge's face is half a metre behind it.
    assert ROAD_HALF_WIDTH - 0.15 < aside.min() < aside.quantile(0.2) < ROAD_HALF_WIDTH + 0.7
    assert ground.height_above(points).quantile(0.8) > 0.5


def test_the_dashes_and_the_edge_lines_go_on_where_no_frame_saw_them():
    keyframes, course, ground = drive()
    picture = road_picture(course, ground, keyframes, Grain(0.5, 4, 16))
    period = dash_period(picture)
    assert period == pytest.approx(6, abs=0.13)
    colours = completed(picture, period, torch.zeros(3))

    def brightest(picture_colours, along, left):
        row = round(course.locate(on_road([along], [left]))[0].item() / picture.row_length)
        return picture_colours[row, (picture.edges[:-1] + left).abs() < 0.3, 0].max()

    for side in (-1, 1):
        assert brightest(picture.colours, -11, side * LANE_WIDTH / 2).isnan()
        # A dash covers the first 2.2 m of every 6.
        assert brightest(colours, -11, side * LANE_WIDTH / 2) > 0.7 > brightest(colours, -8, side * LANE_WIDTH / 2)
        assert brightest(colours, -8, side * 1.5 * LANE_WIDTH) > 0.6 > brightest(colours, -8, side * LANE_WIDTH)


@pytest.mark.parametrize("period", [6.0, 12.0, None])
def test_a_speckled_verge_hides_no_dashes_and_makes_none(period):
    _, course, _ = drive()
    rows = round(course.length * 8)
    colours = torch.full((rows, 320, 3), 0.4)
    is_leaf = torch.rand(rows, 160, generator=torch.Generator().manual_seed(0)) < 0.08
    colours[:, :160][is_leaf] = 0.7
    if period:
        colours[torch.arange(rows) / 8 % period < 2, 220:224] = 0.9
    picture = RoadPicture(course, Grain(0.5, 4, 8), torch.linspace(-10, 10, 321), colours, torch.ones(1, 1))
    assert dash_period(picture) == pytest.approx(period or PLAIN_PERIOD, abs=0.13)


def test_a_lens_that_tints_its_sides_is_taken_out_of_the_road():
    keyframes, course, ground = drive()
    tint = np.exp(-(np.linspace(-1, 1, 256)[:, None] ** 2) * [0.25, 0.1, 0.05])
    tinted = [own._replace(photo=Photo((own.photo.rgb * tint).round().astype(np.uint8), None)) for own in keyframes]
    shading = find_shadings([find_carriageway(course, ground, keyframes)], ground, tinted)["front"]

    def spread(keyframe):
        ratios = np.log(keyframe.photo.rgb[110:] / keyframes[5].photo.rgb[110:])
        return ratios.std((0, 1)).max()

    assert spread(unshaded(tinted[5], shading)) < 0.3 * spread(tinted[5])


def test_a_gap_in_the_shade_is_filled_in_its_tone():
    _, course, _ = drive()
    colours = torch.full((160, 8, 3), 0.7)
    colours[:80], colours[30:40] = 0.2, torch.nan
    picture = RoadPicture(course, Grain(1.0, 4, 4), torch.linspace(-1, 1, 9), colours, torch.ones(40, 2))
    from_the_sun = completed(picture, 16.0, torch.zeros(3))
    assert from_the_sun[30:40].min() == pytest.approx(0.7)
    np.testing.assert_allclose(in_tone(from_the_sun, picture)[:80], 0.2, atol=0.02)
