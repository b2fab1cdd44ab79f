from dataclasses import replace

import numpy as np
import pytest
import torch

from hgs_nerfstudio.survey.ground_fit import fit_ground
from hgs_nerfstudio.survey.scale import camera_height
from hgs_nerfstudio.synthetic.capture import shots
from hgs_nerfstudio.synthetic.terrain import Terrain, place
from tests.support.helpers import SMALL_STREET


def test_the_ground_follows_a_curved_climbing_cambered_road():
    terrain, rng = Terrain(curve=0.006, climb=0.08, camber=0.03), np.random.default_rng(0)
    cameras = [shot.camera for shot in shots(replace(SMALL_STREET, frames=50, routes=("left",)), terrain)]
    surface = np.array([place(terrain, *at) for at in rng.uniform([0, -5], [65, 5], (3000, 2))])
    clutter = surface + [0, 0, 1] * rng.uniform(0.2, 3, (3000, 1))
    points = np.vstack([surface + rng.normal(0, 0.02, surface.shape), clutter])
    height = camera_height(cameras, points)
    assert height == pytest.approx(1.7, abs=0.05)
    misses = fit_ground(cameras, points, height).height_above(torch.from_numpy(surface).float())
    # The fit is stiff, and rounds off the crown: the edges are 15 cm below it.
    assert misses.abs().median() < 0.05
    assert misses.abs().quantile(0.95) < 0.11
    assert camera_height(cameras, rng.uniform([0, -20, -15], [65, 20, 15], (6000, 3))) is None
