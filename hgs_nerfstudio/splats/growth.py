"""Adding Gaussians where the picture pulls hardest, within a budget, and removing those that have faded."""

import torch
from gsplat.strategy import ops
from torch import Tensor, nn

from hgs_nerfstudio.raster.types import Raster
from hgs_nerfstudio.splats.start import Part

# A Gaussian that has been wider on screen than this radius, in pixels, is split; a smaller one is copied.
SPLIT_RADIUS = 4.0
Optimizers = dict[str, torch.optim.Optimizer]


def new_ledger(parts: Tensor, reach: Tensor, paint: Tensor) -> dict[str, Tensor]:
    """What is recorded of each Gaussian besides its parameters. Children inherit their parent's row."""
    return {"parts": parts, "reach": reach, "paint": paint} | {
        name: torch.zeros_like(reach) for name in ("pull", "views", "radius")
    }


@torch.no_grad()
def record_view(ledger: dict[str, Tensor], raster: Raster) -> None:
    height, width = raster.alpha.shape[:2]
    # In gsplat's units, where the image spans −1 to 1, so that its thresholds carry over.
    x, y = raster.screen_gradient().unbind(1)
    pull = torch.hypot(x * (width / 2), y * (height / 2))
    ledger["pull"].index_add_(0, raster.visible, pull)
    ledger["views"].index_add_(0, raster.visible, (pull > 0).float())
    ledger["radius"].scatter_reduce_(0, raster.visible, raster.radii, "amax")


@torch.no_grad()
def grow(
    params: nn.ParameterDict, optimizers: Optimizers, ledger: dict[str, Tensor], threshold: float, budget: int
) -> None:
    """Double the objects pulled harder than `threshold`, hardest first, until there are `budget` in all."""
    pull = ledger["pull"] / ledger["views"].clamp(min=1) * (ledger["parts"] == Part.OBJECT)
    count = min(int((pull > threshold).sum()), max(0, budget - len(pull)))
    chosen = torch.zeros_like(pull, dtype=torch.bool).index_fill_(0, pull.topk(count).indices, True)
    is_split = chosen & (ledger["radius"] > SPLIT_RADIUS)
    ops.duplicate(params, optimizers, ledger, chosen & ~is_split)
    ops.split(params, optimizers, ledger, nn.functional.pad(is_split, (0, len(params["means"]) - len(is_split))))
    for name in ("pull", "views", "radius"):
        ledger[name].zero_()


@torch.no_grad()
def prune(params: nn.ParameterDict, optimizers: Optimizers, ledger: dict[str, Tensor], min_opacity: float) -> None:
    """Size is no reason to go: distant things and the sky are large."""
    ops.remove(params, optimizers, ledger, ~(params["opacities"][:, 0].sigmoid() >= min_opacity))


@torch.no_grad()
def fade(opacities: Tensor, parts: Tensor, ceiling: float) -> None:
    """Reset the objects' opacity, so that those that are not needed fall away."""
    faded = opacities.clamp(max=torch.tensor(ceiling).logit().item())
    opacities.copy_(faded.where(parts[:, None] == Part.OBJECT, opacities))
