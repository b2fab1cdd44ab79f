import numpy as np
import pytest
import torch
from torch import nn

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.losses import photometric_loss
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from hgs_nerfstudio.splats import priors
from hgs_nerfstudio.splats.adam import RowAdam
from hgs_nerfstudio.splats.growth import Growth, Schedule
from hgs_nerfstudio.splats.memory import Needs, affordable_gaussians
from hgs_nerfstudio.splats.start import Part
from tests.support.gaussians import random_gaussians
from tests.support.real_gpu import CUDA

CAMERA = Camera(np.eye(4), 1000.0, 1000.0, 960.0, 540.0, 1920, 1080)


def all_in_view(count, device):
    """10 m ahead, each with a standard deviation of about 3 pixels."""
    source = random_gaussians(count)
    means = (torch.rand(count, 3) - 0.5) * torch.tensor([18, 10, 0.5]) + torch.tensor([0, 0, 10])
    source = source._replace(means=means, scales=source.scales / 4 - 3, opacities=source.opacities.abs())
    return nn.ParameterDict({name: values.to(device) for name, values in source._asdict().items()})


def grow_to(budget, device):
    """Returns the most Gaussians that a step saw."""
    params = all_in_view(int(0.9 * budget), device)
    optimizers = {name: RowAdam([values], 1e-4, 1e-15) for name, values in params.items()}
    reach = params["means"].detach().norm(dim=1)
    parts = torch.full_like(reach, Part.OBJECT, dtype=torch.uint8)
    ledger = Growth.initialize_state(parts, reach, params["features_dc"].detach().clone())
    growth, truth = Growth(Schedule(0, 2, 1, 0), budget, 0, 0.02), torch.rand(1080, 1920, 3, device=device)
    for step in range(1, 5):
        for name, rates in priors.row_rates(ledger["parts"], ledger["reach"]).items():
            optimizers[name].row_rates = rates
            optimizers[name].zero_grad()
        raster = rasterize(Gaussians(**params), CAMERA, Settings(3, antialiased=True))
        (photometric_loss(raster.rgb, truth, None, 0.2) + raster.depth.mean()).backward()
        for optimizer in optimizers.values():
            optimizer.step()
        growth.step_post_backward(params, optimizers, ledger, step, raster)
        priors.limit_colours(Gaussians(**params), ledger)
    return len(raster.visible)


@pytest.mark.parametrize("gigabytes", [3, 8, 20])
@pytest.mark.parametrize("device", [CUDA], indirect=True)
def test_a_card_trains_as_many_gaussians_as_it_is_said_to(device, gigabytes):
    torch.cuda.empty_cache()
    (free, total), wanted = torch.cuda.mem_get_info(), gigabytes * 2**30
    if free < wanted:
        pytest.skip(f"needs {gigabytes} GB free on the card")
    budget = affordable_gaussians(wanted, Needs(3, CAMERA.width * CAMERA.height, 0))
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + wanted) / total)
    try:
        assert grow_to(budget, device) > 0.95 * budget
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    peak = torch.cuda.max_memory_allocated() - before
    print(f"{budget:,} Gaussians took {peak / 2**30:.2f} of {gigabytes} GB")
    assert peak > 0.5 * wanted, "The estimate wastes the card."
