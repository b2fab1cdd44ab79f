"""Masks from motion alone, against the ray caster's own knowledge of what is traffic."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.geometry.vehicle import level_axes
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.importing.source import read_for_training
from hgs_nerfstudio.masking.backdrop import without_backdrop
from hgs_nerfstudio.masking.evidence import Comparison
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.scene.road_plane import find_road_plane
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.street import SyntheticStreet
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, Terrain
from tests.support.footage import CAMERA_HEIGHT, Shot, car, drive, write_shots

FLAT = Terrain()


def lorry(along):
    box = furniture._solid(
        FLAT, (along + 2, 0, 1.9), (4, 1.25, 1.7), (0.85, 0.85, 0.8), furniture.BOX, furniture.TRAFFIC
    )
    return np.vstack([box, car(along, 0, (0.2, 0.2, 0.2), FLAT)])


def shots_among(traffic):
    street, shots = SyntheticStreet(FLAT, 3, 20.0), []
    for index in range(7):
        pose = pose_from(level_axes(np.array([1, 0, 0]), np.array([0, 0, 1])), np.array([index, 0, CAMERA_HEIGHT]))
        camera = Camera(pose, 280, 280, 192, 108, 384, 216)
        rgb, _, moving = street.sample(camera, np.vstack([street.solids, traffic(index)]))
        shots.append(
            Shot(
                camera, images.to_bytes(images.resize(rgb, camera.size)), images.resize_mask(moving, camera.size), None
            )
        )
    return shots


def hidden_in(folder, **options):
    keeps = [frame.load().keep for frame in read_for_training(SceneOptions(folder, **options)).train]
    return [np.zeros((216, 384), bool) if keep is None else ~keep for keep in keeps]


@pytest.mark.parametrize(
    "traffic",
    [
        (lambda index: car(18 - index, LANE_WIDTH, (0.8, 0.2, 0.2), FLAT)),
        (lambda index: car(9 + 1.4 * index, -LANE_WIDTH, (0.2, 0.3, 0.8), FLAT)),
        (lambda index: lorry(14 + index)),
    ],
    ids=["oncoming", "overtaking", "a lorry that keeps pace"],
)
def test_traffic_is_hidden_whole_and_little_else(tmp_path, traffic):
    shots = shots_among(traffic)
    for hidden, shot in list(zip(hidden_in(write_shots(tmp_path, shots)), shots, strict=True))[2:5]:
        assert hidden[shot.traffic].mean() > 0.9 and hidden.sum() < 4 * shot.traffic.sum()


def test_a_still_street_keeps_its_parked_cars_and_black_bars_are_hidden(tmp_path):
    shots = shots_among(lambda _: np.vstack([car(14, side * LANE_WIDTH, (0.7, 0.7, 0.2), FLAT) for side in (-1, 1)]))
    for shot in shots:
        shot.rgb[:15] = shot.rgb[-15:] = 16
    hidden = np.array(hidden_in(write_shots(tmp_path, shots)))
    assert hidden[:, :15].all() and hidden[:, -15:].all() and hidden[:, 22:-22].mean() < 0.005
    assert not np.any(hidden_in(tmp_path, find_masks=False))


def test_targets_shape_no_mask_and_a_scenes_own_are_left_alone(tmp_path, street):
    folder = write_shots(tmp_path, drive()[:9], test_filenames=["04.png"])
    before = hidden_in(folder)
    images.write_image(folder / "04.png", 255 - drive()[4].rgb)
    scene = read_for_training(SceneOptions(folder, downscale_factor=2))
    assert np.array_equal(hidden_in(folder), before) and scene.targets[0].mask is None
    assert scene.train[0].mask == read_for_training(SceneOptions(folder)).train[0].mask
    assert all(frame.mask.path.is_relative_to(street) for frame in read_for_training(SceneOptions(street)).train)


@pytest.mark.parametrize("degrees", [0, 4])
def test_the_road_is_found_under_a_rolled_camera(tmp_path, degrees):
    warp = cv2.getRotationMatrix2D((191.5, 107.5), degrees, 1)
    roll = pose_from(cv2.Rodrigues(np.radians([0, 0, degrees]))[0], np.zeros(3))
    shots = [
        shot._replace(
            rgb=cv2.warpAffine(shot.rgb, warp, (384, 216), borderMode=cv2.BORDER_REFLECT),
            camera=shot.camera.at(shot.camera.pose @ roll),
        )
        for shot in drive()[::2]
    ]
    frames = read_scene(write_shots(tmp_path, shots)).train
    plane = find_road_plane([frames])
    assert plane.height == pytest.approx(CAMERA_HEIGHT, rel=0.03)
    assert plane.down(frames[0].vehicle.pose[:3, :3]) == pytest.approx([0, 0, -1], abs=0.04)


@given(st.sampled_from([-0.25, 0, 0.1]), st.integers(0, 3), st.floats(-0.3, 0.3), st.floats(-0.2, 0.2))
def test_a_mask_goes_back_to_where_the_lens_saw_it(k1, turns, x, y):
    lens = Lens("SIMPLE_RADIAL", 160, 90, (110.0, 80.0, 45.0, k1))
    frame = Frame("a", lens.pinhole(np.eye(4)), lens, Path()).turned(turns)
    rays = frame.camera.rays().numpy()
    found = np.argwhere(frame.as_photographed(np.hypot(rays[..., 0] - x, rays[..., 1] - y) < 0.06)).mean(0)[::-1] + 0.5
    assert found == pytest.approx(110 * np.array([x, y]) * (1 + k1 * (x * x + y * y)) + [80, 45], abs=0.6)


def test_poses_that_miss_by_pixels_hide_no_more_of_the_street(tmp_path):
    shots, rng = drive()[:8], np.random.default_rng(0)
    jitters = [pose_from(cv2.Rodrigues(rng.normal(0, 0.004, 3))[0], np.zeros(3)) for _ in shots]
    shaken = [
        shot._replace(camera=shot.camera.at(shot.camera.pose @ jitter))
        for shot, jitter in zip(shots, jitters, strict=True)
    ]
    exact, rough = (np.mean(hidden_in(write_shots(tmp_path / str(n), x))) for n, x in enumerate((shots, shaken)))
    assert rough == pytest.approx(exact, rel=0.25)


def test_the_street_that_a_hull_takes_in_is_given_back():
    rng = np.random.default_rng(0)
    street, body = (cv2.GaussianBlur(rng.normal(0, 90, (80, 120)).astype(np.float32), (0, 0), 1) for _ in range(2))
    is_body, hull = np.zeros((2, 80, 120), bool)
    is_body[30:60, 45:75], hull[10:70, 20:100] = True, True
    # The body keeps pace, and gives itself away only in its lower half, while the street passes by 4 pixels.
    pictures = Comparison(np.where(is_body, body, street), np.where(is_body, body, np.roll(street, 4, axis=1)))
    flow = np.indices(hull.shape, np.float32)[::-1].copy()
    flow[0] += 4 * ~is_body
    hidden = without_backdrop(hull, np.float32(is_body & (np.arange(80)[:, None] > 45)), [(pictures, flow)])
    assert hidden[is_body].all() and hidden.sum() < 2 * is_body.sum()
