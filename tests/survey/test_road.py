from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.survey.ground_fit import ON_MARKINGS, fit_ground
from hgs_nerfstudio.survey.scale import camera_height
from hgs_nerfstudio.synthetic.capture import shots
from hgs_nerfstudio.synthetic.terrain import Terrain, place
from tests.support.helpers import SMALL_STREET

UP = np.array([0.0, 0, 1])


def course_of(cameras):
    return Course.through(np.stack([camera.position for camera in cameras]), cameras[0].rotation[:, 2], UP, 70.0)


def test_the_ground_follows_a_curved_climbing_cambered_road():
    terrain, rng = Terrain(curve=0.006, climb=0.08, camber=0.03), np.random.default_rng(0)
    cameras = [shot.camera for shot in shots(replace(SMALL_STREET, frames=50, routes=("left",)), terrain)]
    surface = np.array([place(terrain, *at) for at in rng.uniform([0, -5], [65, 5], (3000, 2))])
    clutter = surface + [0, 0, 1] * rng.uniform(0.2, 3, (3000, 1))
    points = np.vstack([surface + rng.normal(0, 0.02, surface.shape), clutter])
    height = camera_height(cameras, points)
    assert height == pytest.approx(1.7, abs=0.05)
    ground = fit_ground(cameras, points, height, ON_MARKINGS, [course_of(cameras)])
    misses = ground.height_above(torch.from_numpy(surface).float())
    assert misses.abs().median() < 0.02
    assert misses.abs().quantile(0.95) < 0.04
    assert camera_height(cameras, rng.uniform([0, -20, -15], [65, 20, 15], (6000, 3))) is None


@given(st.floats(25, 300), st.sampled_from([-1, 1]), st.floats(0.35, 0.65), st.floats(-8, 8), st.floats(-3, 3))
def test_a_course_on_a_circle_has_the_circles_coordinates(radius, turn, angle, aside, above):
    def on_circle(angles, distance):
        return np.stack([distance * np.sin(angles), turn * (radius - distance * np.cos(angles)), 0 * angles], axis=1)

    course = Course.through(on_circle(np.linspace(0, 1, 60), radius), np.array([1.0, 0, 0]), UP, 10.0)
    # On a bend to the left, the right is its outside.
    point = torch.from_numpy(on_circle(np.array([angle]), radius + turn * aside) + above * UP).float()
    found = course.locate(point)
    # Smoothing cuts the corner a little.
    assert torch.cat(found).tolist() == pytest.approx([10 + angle * radius, aside, above], abs=0.2 + 8 / radius)
    if radius > 120:
        assert course.locate(torch.from_numpy(on_circle(np.array([-9 / radius]), radius)).float())[1].abs() < 0.2
    assert (course.place(*found[:2]) + above * course.up - point).norm() < 0.02
