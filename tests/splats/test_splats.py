import numpy as np
import pytest
import torch
from plyfile import PlyData
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from hgs_nerfstudio.seeding.seed import plain_cloud
from hgs_nerfstudio.splats import growth, priors
from hgs_nerfstudio.splats.adam import RowAdam
from hgs_nerfstudio.splats.export import transformed, write_splat_ply
from hgs_nerfstudio.splats.start import Part, assemble, object_layer
from tests.support.gaussians import CAMERA, random_gaussians, read_splat_ply


@pytest.mark.parametrize("sparse", [False, True])
def test_row_adam_is_adam(sparse):
    torch.manual_seed(0)
    start = torch.randn(37, 3, 3)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = RowAdam([ours], 0.1, 1e-15), torch.optim.Adam([theirs], 0.1, eps=1e-15)
    optimizers[0].row_rates = torch.linspace(0, 2, 37)
    for _ in range(5):
        theirs.grad = torch.randn(37, 3, 3) * (torch.arange(37) % 3 > 0)[:, None, None]
        ours.grad = theirs.grad.to_sparse(1) if sparse else theirs.grad
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(
        ours - start, (theirs - start) * torch.linspace(0, 2, 37)[:, None, None], atol=1e-5, rtol=0
    )


def test_coincident_seed_points_have_finite_sizes():
    cloud = plain_cloud(np.ones((10, 3)), np.zeros((10, 3), np.uint8))
    gaussians, _ = assemble([object_layer(cloud, [CAMERA])], 3)
    assert all(values.isfinite().all() for values in gaussians)


def test_growth_doubles_the_hardest_pulled_objects_within_budget_and_pruning_ignores_size():
    params = torch.nn.ParameterDict(random_gaussians(6)._asdict())
    optimizers = {name: RowAdam([values], 0.1, 1e-15) for name, values in params.items()}
    parts = torch.tensor([Part.OBJECT] * 4 + [Part.ROAD, Part.SKY])
    ledger = growth.new_ledger(parts, torch.arange(6.0), torch.zeros(6, 3))
    ledger["pull"], ledger["radius"] = torch.tensor([0.1, 2, 3, 4, 9, 9]), torch.tensor([0, 0, 1, 50, 0, 0.0])
    params["opacities"].data[:], params["scales"].data[5] = 3, 9
    params["opacities"].data[0] = -9
    size = params["scales"][3].exp().detach()
    growth.grow(params, optimizers, ledger, threshold=1, budget=8)
    growth.prune(params, optimizers, ledger, 0.1)
    assert sorted(ledger["reach"].tolist()) == [1, 2, 2, 3, 3, 4, 5]
    torch.testing.assert_close(params["scales"][ledger["reach"] == 3].exp(), size.expand(2, 3) / 1.6)


def test_needles_and_blobs_are_cut_back_but_discs_and_sky_are_not():
    scales = torch.tensor([[0.1, 9, 0.2], [0.5, 0.5, 0.001], [50, 50, 50], [50, 50, 50]]).log()
    ledger = {"reach": torch.full((4,), 1 / priors.MAX_ANGLE), "parts": torch.tensor([Part.OBJECT] * 3 + [Part.SKY])}
    priors.limit_shapes(scales, ledger, 3)
    torch.testing.assert_close(
        scales.exp(), torch.tensor([[0.1, 0.6, 0.2], [0.5, 0.5, 0.001], [1, 1, 1], [50, 50, 50]])
    )


def test_an_export_in_another_frame_looks_the_same(tmp_path):
    gaussians = random_gaussians(200)
    change = Similarity(Rotation.from_rotvec([1.0, -2, 0.5]).as_matrix(), np.array([3.0, 1, -2]), 7.0)
    write_splat_ply(tmp_path / "a.ply", transformed(gaussians, change))
    after = rasterize(read_splat_ply(tmp_path / "a.ply"), change.camera(CAMERA), Settings(3, near=0.7))
    assert (after.rgb - rasterize(gaussians, CAMERA, Settings(3, near=0.1)).rgb).abs().mean() < 1e-5


def test_an_export_in_map_coordinates_keeps_millimetres(tmp_path):
    gaussians = random_gaussians(20)
    write_splat_ply(tmp_path / "a.ply", transformed(gaussians, Similarity(np.eye(3), np.array([0, -5e6, 0]), 1.0)))
    np.testing.assert_allclose(PlyData.read(tmp_path / "a.ply")["vertex"]["y"] - 5e6, gaussians.means[:, 1], atol=1e-4)


def test_priors_among_the_moved_rows_change_those_rows_as_they_would_among_all():
    generator = torch.Generator().manual_seed(0)
    whole = Gaussians(*(torch.randn(100, *shape, generator=generator) for shape in ([3], [3], [4], [1], [3], [0, 3])))
    ledger = growth.new_ledger(torch.zeros(100, dtype=torch.uint8), torch.linspace(5, 50, 100), whole.features_dc)
    some, before = Gaussians(*(values.clone() for values in whole)), whole.scales.clone()
    for gaussians, moved in ((whole, None), (some, [torch.tensor([3, 70]), torch.tensor([3, 5])])):
        with priors.among(gaussians, ledger, moved) as (chosen, records):
            priors.limit_shapes(chosen.scales, records, 1.1)
    is_moved = torch.isin(torch.arange(100), torch.tensor([3, 5, 70]))[:, None]
    assert not torch.equal(some.scales, before)
    assert torch.equal(some.scales, whole.scales.where(is_moved, before))
