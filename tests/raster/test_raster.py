import os

import numba
import numpy as np
import pytest
import torch

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from tests.support.dense_twin import render_densely
from tests.support.gaussians import CAMERA, POSE, random_gaussians
from tests.support.helpers import call


def leaves(gaussians, **to):
    return Gaussians(*(value.to(**to).clone().requires_grad_() for value in gaussians))


def movable_pose(**to):
    twist = torch.zeros(6, requires_grad=True, **to)
    base = twist.new_tensor(POSE[:3])
    turn = torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3, **to), twist[None, :3]))
    return twist, torch.cat([turn @ base[:, :3], base[:, 3:] + twist[3:, None]], dim=1)


def assert_close(found, expected, tolerance):
    found = (found.to_dense() if found.is_sparse else found).detach().cpu().double()
    assert (found - expected).abs().max() <= tolerance * expected.abs().max()


@pytest.mark.parametrize(
    "settings",
    [
        Settings(0, 0.2),
        Settings(1, 0.2, antialiased=True, absgrad=False),
        Settings(2, 0.2, inverse_depth=True),
        Settings(3, 0.2, antialiased=True, inverse_depth=True),
    ],
)
def test_values_and_gradients_match_the_dense_twin(settings, device):
    source = random_gaussians(301, seed=settings.sh_degree)
    ours, theirs = leaves(source, device=device), leaves(source, dtype=torch.float64)
    (our_twist, our_pose), (their_twist, their_pose) = movable_pose(device=device), movable_pose(dtype=torch.float64)
    raster = rasterize(ours, CAMERA, settings, our_pose)
    *expected, radii, offsets = render_densely(theirs, CAMERA, settings, their_pose)
    weights = torch.randn(45, 71, 5, generator=torch.Generator().manual_seed(1))
    (torch.cat(raster[:3], dim=-1) * weights.to(device)).sum().backward()
    (torch.cat(expected, dim=-1) * weights).sum().backward()

    for found, wanted in zip(raster[:3], expected, strict=True):
        assert_close(found, wanted, 1e-4)
    for found, wanted in zip((*ours, our_twist), (*theirs, their_twist), strict=True):
        assert_close(found.grad, wanted.grad, 1e-3)
    visible = raster.visible.cpu()
    pulls = offsets.grad.abs() if settings.absgrad else offsets.grad
    assert_close(raster.screen_gradient(), pulls.sum((1, 2))[visible], 1e-3)
    assert raster.radii.tolist() == radii[visible].tolist()


def test_one_gaussian_has_the_textbook_profile():
    camera = Camera(np.eye(4), 100.0, 100.0, 20.5, 10.5, 41, 21)
    zeros = torch.zeros(1, 3)
    ball = Gaussians(
        torch.tensor([[0, 0, 5.0]]), zeros + np.log(0.1), torch.ones(1, 4), zeros[:, :1], zeros, torch.zeros(1, 0, 3)
    )
    raster = rasterize(ball, camera, Settings())
    profile = 0.5 * np.exp(-0.5 * np.arange(6) ** 2 / (2**2 + 0.3))
    np.testing.assert_allclose(raster.alpha[10, 20:26, 0], profile, rtol=1e-5)
    np.testing.assert_allclose(raster.depth[10, 20:26, 0], 5 * profile, rtol=1e-5)


@pytest.mark.parametrize("count", [0, 5])
def test_an_empty_view_is_transparent_and_has_no_gradient(count, device):
    gaussians = leaves(random_gaussians(count), device=device)
    raster = rasterize(gaussians, CAMERA, Settings(near=1e6))
    raster.rgb.sum().backward()
    assert not raster.alpha.any()
    assert not gaussians.means.grad.to_dense().any()


def test_gaussians_that_are_not_finite_are_left_out():
    clean = random_gaussians(50)
    broken = Gaussians(*(torch.cat([value, value[:3]]) for value in clean))
    broken.means[50], broken.means[51], broken.quats[52] = torch.nan, torch.inf, torch.nan
    assert torch.equal(rasterize(broken, CAMERA, Settings()).rgb, rasterize(clean, CAMERA, Settings()).rgb)


def test_results_do_not_depend_on_the_number_of_threads():
    gradients, available = [], numba.get_num_threads()
    for threads in (1, available):
        numba.set_num_threads(threads)
        gaussians = leaves(random_gaussians(2000), device="cpu")
        rasterize(gaussians, CAMERA, Settings(3)).rgb.square().sum().backward()
        gradients.append(gaussians.means.grad.to_dense())
    assert torch.equal(*gradients)


def test_starting_the_kernels_leaves_torch_its_thread_count():
    program = "import numba, torch; from hgs_nerfstudio.kernels.threads import start_kernel_threads as start; "
    program += "start(); print(numba.get_num_threads(), torch.get_num_threads())"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "2"}
    assert call("python", "-c", program, env=environment).stdout.split() == ["2", "1"]
