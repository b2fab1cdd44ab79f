import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _spherical_harmonics
from plyfile import PlyData
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.raster import Gaussians, Raster, Settings, rasterize
from hgs_nerfstudio.raster.types import SH_DC
from hgs_nerfstudio.splats import priors
from hgs_nerfstudio.splats.adam import RowAdam
from hgs_nerfstudio.splats.export import transformed, write_splat_ply
from hgs_nerfstudio.splats.growth import Growth, Schedule
from hgs_nerfstudio.splats.start import FAR_ANGLE, Part, assemble, object_layer
from tests.support.gaussians import CAMERA, random_gaussians, read_splat_ply


@pytest.mark.parametrize("sparse", [False, True])
def test_row_adam_is_adam(sparse, device):
    torch.manual_seed(0)
    start = torch.randn(37, 3, 3)
    ours, theirs = start.to(device, copy=True).requires_grad_(), start.clone().requires_grad_()
    optimizers = RowAdam([ours], 0.1, 1e-15), torch.optim.Adam([theirs], 0.1, eps=1e-15)
    optimizers[0].row_rates = torch.linspace(0, 2, 37, device=device)
    for _ in range(5):
        theirs.grad = torch.randn(37, 3, 3) * (torch.arange(37) % 3 > 0)[:, None, None]
        ours.grad = in_halves(theirs.grad.to(device)) if sparse else theirs.grad.to(device)
        for optimizer in optimizers:
            optimizer.step()
    expected = (theirs - start) * torch.linspace(0, 2, 37)[:, None, None]
    torch.testing.assert_close(ours.cpu() - start, expected, atol=1e-5, rtol=0)


def in_halves(gradient):
    """Sparse, with each row twice, as accumulating leaves it."""
    rows = gradient.flatten(1).any(1).nonzero()[:, 0].repeat(2)
    return torch.sparse_coo_tensor(rows[None], gradient[rows] / 2, gradient.shape, check_invariants=False)


def test_a_gaussian_out_of_view_stands_still(device):
    values = torch.zeros(2, 1, device=device, requires_grad=True)
    optimizer = RowAdam([values], 0.1, 1e-15)
    for gradient in ([[1.0], [1.0]], [[1.0], [0.0]], [[1.0], [0.0]]):
        values.grad = in_halves(torch.tensor(gradient, device=device))
        optimizer.step()
    assert values[:, 0].tolist() == pytest.approx([-0.3, -0.1])


def test_coincident_seed_points_have_finite_sizes():
    cloud = Cloud.plain(np.ones((10, 3)), np.zeros((10, 3), np.uint8))
    gaussians, _ = assemble([object_layer(cloud, [CAMERA])], 3)
    assert all(values.isfinite().all() for values in gaussians)


def test_growth_doubles_the_hardest_pulled_objects_within_budget_and_pruning_ignores_size():
    params = torch.nn.ParameterDict(random_gaussians(6)._asdict())
    optimizers = {name: RowAdam([values], 0.1, 1e-15) for name, values in params.items()}
    parts = torch.tensor([Part.OBJECT] * 4 + [Part.ROAD, Part.SKY])
    state = Growth.initialize_state(parts, torch.arange(6.0), torch.zeros(6, 3))
    params["opacities"].data[:], params["scales"].data[5] = 3, 9
    params["opacities"].data[0] = -9
    size = params["scales"][3].exp().detach()
    # On an image of 2×2 pixels, a pixel is gsplat's unit.
    pulls, radii = torch.tensor([[0.1, 2, 3, 4, 9, 9], [0] * 6]).T, torch.tensor([0, 0, 1, 50, 0, 0.0])
    raster = Raster(None, None, torch.ones(2, 2, 1), torch.arange(6), radii, lambda: pulls)
    strategy = Growth(Schedule(0, 10, 10, 0), budget=7, min_pull=1, min_opacity=0.1)
    assert [strategy.step_post_backward(params, optimizers, state, step, raster) for step in (9, 10)] == [False, True]
    assert sorted(state["reach"].tolist()) == [1, 2, 2, 3, 3, 4, 5]
    torch.testing.assert_close(params["scales"][state["reach"] == 3].exp(), size.expand(2, 3) / 1.6)


def test_a_short_schedule_has_ten_rounds_and_a_full_one_resets_opacity_but_not_at_the_end():
    short, full = Schedule.between(25, 750, 100, 0), Schedule.between(500, 15_000, 100, 3000)
    assert [step for step in range(1500) if short.is_round(step)] == list(range(72, 721, 72))
    assert not any(map(short.resets_opacity, range(1500)))
    assert [step for step in range(30_000) if full.is_round(step) and full.resets_opacity(step)] == [
        3000,
        6000,
        9000,
        12_000,
    ]


def test_needles_and_blobs_are_cut_back_but_discs_and_sky_are_not():
    scales = torch.tensor([[0.1, 9, 0.2], [0.5, 0.5, 0.001], [50, 50, 50], [50, 50, 50]]).log()
    ledger = {"reach": torch.full((4,), 1 / FAR_ANGLE), "parts": torch.tensor([Part.OBJECT] * 3 + [Part.SKY])}
    priors.limit_shapes(scales, ledger, 3)
    torch.testing.assert_close(
        scales.exp(), torch.tensor([[0.1, 0.6, 0.2], [0.5, 0.5, 0.001], [1, 1, 1], [50, 50, 50]])
    )


def test_an_export_in_another_frame_looks_the_same(tmp_path):
    gaussians = random_gaussians(200)
    change = Similarity(Rotation.from_rotvec([1.0, -2, 0.5]).as_matrix(), np.array([3.0, 1, -2]), 7.0)
    write_splat_ply(tmp_path / "a.ply", transformed(gaussians, change), torch.arange(len(gaussians.means)) == 1)
    assert PlyData.read(tmp_path / "a.ply")["vertex"]["invented"].nonzero()[0].tolist() == [1]
    after = rasterize(read_splat_ply(tmp_path / "a.ply"), change.camera(CAMERA), Settings(3, near=0.7))
    assert (after.rgb - rasterize(gaussians, CAMERA, Settings(3, near=0.1)).rgb).abs().mean() < 1e-5


def test_an_export_in_map_coordinates_keeps_millimetres(tmp_path):
    gaussians = random_gaussians(20)
    write_splat_ply(
        tmp_path / "a.ply",
        transformed(gaussians, Similarity(np.eye(3), np.array([0, -5e6, 0]), 1.0)),
        torch.arange(len(gaussians.means)) == 1,
    )
    np.testing.assert_allclose(PlyData.read(tmp_path / "a.ply")["vertex"]["y"] - 5e6, gaussians.means[:, 1], atol=1e-4)


def test_priors_among_the_moved_rows_change_those_rows_as_they_would_among_all():
    generator = torch.Generator().manual_seed(0)
    whole = Gaussians(*(torch.randn(100, *shape, generator=generator) for shape in ([3], [3], [4], [1], [3], [0, 3])))
    ledger = Growth.initialize_state(torch.zeros(100, dtype=torch.uint8), torch.linspace(5, 50, 100), whole.features_dc)
    some, before = Gaussians(*(values.clone() for values in whole)), whole.scales.clone()
    for gaussians, moved in ((whole, None), (some, [torch.tensor([3, 70]), torch.tensor([3, 5])])):
        with priors.among(gaussians, ledger, moved) as (chosen, records):
            priors.limit_shapes(chosen.scales, records, 1.1)
    is_moved = torch.isin(torch.arange(100), torch.tensor([3, 5, 70]))[:, None]
    assert not torch.equal(some.scales, before)
    assert torch.equal(some.scales, whole.scales.where(is_moved, before))


@pytest.mark.parametrize(("size", "lowest", "highest"), [(0.3, 0.62, 0.78), (0.1, 0.46, 0.94), (0.02, 0.0, 1.0)])
def test_an_object_stays_near_its_settled_colour_from_every_side(size, lowest, highest, device):
    """Ten metres from the cameras, an object of 0.3 m is as large as any may be."""
    generator, count = torch.Generator().manual_seed(0), 300
    gaussians = random_gaussians(count)._replace(
        scales=torch.full((count, 3), size).log(), features_dc=torch.full((count, 3), 0.2 / SH_DC)
    )
    gaussians = Gaussians(*(values.detach().to(device) for values in gaussians))
    parts = torch.full((count,), Part.OBJECT, device=device)
    ledger = Growth.initialize_state(parts, torch.full_like(parts, 10.0, dtype=torch.float), 0 * gaussians.features_dc)
    priors.settle_paint(gaussians, ledger)
    drift = torch.logspace(-3, 0.5, count)[:, None]
    gaussians.features_dc.add_((drift * torch.randn(count, 3, generator=generator)).to(device))
    gaussians.features_rest.copy_(drift[..., None] * torch.randn(count, 15, 3, generator=generator))
    before = torch.cat([gaussians.features_dc[:, None], gaussians.features_rest], 1).cpu()
    priors.limit_colours(gaussians, ledger)
    after = torch.cat([gaussians.features_dc[:, None], gaussians.features_rest], 1).cpu()
    directions = torch.randn(200, 1, 3, generator=generator).expand(-1, count, -1)
    colours = _spherical_harmonics(3, directions, after.expand(200, -1, -1, -1)) + 0.5
    assert colours.max().item() == pytest.approx(highest, abs=1e-4)
    assert colours.min().item() == pytest.approx(lowest, abs=1e-4)
    assert torch.equal(after[:50], before[:50])
