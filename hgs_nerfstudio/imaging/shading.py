"""A smooth change of colour across a picture, as the coefficients of a few cosines."""

import torch
from torch import Tensor

SHADING_ORDER = 5


def cosines(shares: Tensor) -> Tensor:
    """[N, SHADING_ORDER] at [N] shares of a side."""
    return torch.cos(torch.pi * shares[:, None] * torch.arange(SHADING_ORDER, device=shares.device))


def factors(coefficients: Tensor, width: int, height: int) -> Tensor:
    """[H, W, 3] from the [down, across, 3] coefficients of their logarithms."""
    down, across = (cosines((torch.arange(side, device=coefficients.device) + 0.5) / side) for side in (height, width))
    rows = torch.einsum("xj,ijc->ixc", across, coefficients).flatten(1)
    return (down @ rows).exp().view(height, width, 3)
