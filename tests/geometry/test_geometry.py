import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.poses import PoseIndex, interpolate, pose_from
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.geometry.route import Route
from hgs_nerfstudio.geometry.world import Similarity, normalising
from tests.support.cameras import LENS, drive, poses, rotations


@given(poses, st.floats(1, 50))
def test_lifting_and_projecting_are_inverses(pose, depth):
    camera = LENS.at(pose)
    pixels, depths = camera.project(camera.lift(torch.full((20, 32), depth)))
    np.testing.assert_allclose(pixels[7, 11], [11.5, 7.5], atol=1e-3)
    np.testing.assert_allclose(depths, depth, rtol=1e-5)


@given(poses)
def test_a_ball_may_be_seen_if_any_point_in_it_is(pose):
    camera, generator = LENS.at(pose), torch.Generator().manual_seed(0)
    centres = 3 * torch.randn(500, 3, generator=generator)
    probes = centres[:, None] + 0.4 * torch.nn.functional.normalize(torch.randn(50, 3, generator=generator))
    is_seen, may_be = camera.look_up(torch.zeros(20, 32), probes)[2].any(1), camera.may_see(centres, 0.4)
    assert may_be[is_seen].all()
    assert (may_be & ~is_seen).sum() < 25


@given(poses, poses)
def test_pose_distance_is_the_papers(a, b):
    angle = Rotation.from_matrix(a[:3, :3].T @ b[:3, :3]).magnitude()
    expected = np.linalg.norm(a[:3, 3] - b[:3, 3]) + 10 * 2 * np.sin(angle / 4)
    assert PoseIndex([LENS.at(a)]).distances(b)[0] == pytest.approx(expected, abs=1e-6)


@given(poses, poses, st.floats(0, 1))
def test_interpolation_is_slerp(a, b, share):
    expected = Slerp([0, 1], Rotation.from_matrix([a[:3, :3], b[:3, :3]]))(share).as_matrix()
    np.testing.assert_allclose(
        interpolate(a, b, share), pose_from(expected, a[:3, 3] * (1 - share) + b[:3, 3] * share), atol=1e-6
    )


@given(rotations, st.floats(0.01, 100))
def test_any_world_is_set_upright_without_losing_map_precision(rotation, scale):
    tilted = [
        camera.at(camera.pose @ pose_from(Rotation.from_euler("x", -0.1).as_matrix(), np.zeros(3)))
        for camera in drive(9)
    ]
    away = Similarity(rotation, np.array([4e5, 5e6, 30]), scale)
    cameras = [away.camera(camera) for camera in tilted]
    change = normalising(cameras)
    np.testing.assert_allclose(change.rotation @ rotation @ [0, -1, 0], [0, 0, 1], atol=1e-6)
    assert np.linalg.norm(change.camera(cameras[0]).position) == pytest.approx(1)
    np.testing.assert_allclose(
        change.inverse().camera(change.camera(cameras[3])).pose, cameras[3].pose, atol=1e-6 * scale, rtol=0
    )


@given(rotations)
def test_facing_lays_z_along_the_normal(rotation):
    w, *xyz = facing(torch.tensor(rotation[2])).tolist()
    assert abs(Rotation.from_quat([*xyz, w]).apply([0, 0, 1]) @ rotation[2]) == pytest.approx(1)


@given(poses, st.integers(0, 3))
def test_a_turned_camera_sees_the_turned_picture(pose, quarters):
    camera = LENS.at(pose)
    np.testing.assert_allclose(camera.turned(quarters).rays(), np.rot90(camera.rays(), quarters), atol=1e-5)


@given(st.floats(15, 500), st.floats(-8, 8), st.floats(0, 20))
def test_the_gap_from_a_bending_route_is_radial_even_past_its_end(radius, aside, beyond):
    def on_circle(metres, radius_there):
        angle = np.asarray(metres) / radius
        ahead = np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=-1)
        return radius_there * np.cross(ahead, [0, 0, 1]), ahead

    route = Route(*on_circle(np.arange(0, 21, 4.0), radius))
    assert route.gap(*on_circle(9.7, radius + aside)).aside == pytest.approx(abs(aside), abs=0.05)
    assert route.gap(*on_circle(20 + min(beyond, radius / 3), radius)).aside < 1e-3


@given(poses, st.floats(0.2, 3))
def test_a_boxs_window_holds_all_of_it_that_is_in_view(pose, length):
    box = Box(pose, np.array([length, 1, 0.5]))
    inside = (np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 3)) * box.size) @ pose[:3, :3].T + box.centre
    pixels, depths = (part.numpy() for part in LENS.project(torch.from_numpy(inside)))
    seen = pixels[(depths > 0.05) & (pixels > 0).all(1) & (pixels < LENS.size).all(1)]
    assert not len(seen) or box.window(LENS).contains(seen).all()
