"""What the camera did to the light: a colour gain for each frame, and a smooth shading for each sensor."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hgs_nerfstudio.runtime.devices import floats

SHADING_ORDER = 5


def sensor_numbers(names: Sequence[str]) -> list[int]:
    return np.unique(names, return_inverse=True)[1].tolist()


class Exposure(nn.Module):
    def __init__(self, sensor_of: Sequence[int]) -> None:
        """`sensor_of` numbers each training frame's sensor, from 0."""
        super().__init__()
        self.sensor_of = list(sensor_of)
        self.gains = nn.Parameter(torch.zeros(len(sensor_of), 3))
        self.shading = nn.Parameter(torch.zeros(max(sensor_of) + 1, SHADING_ORDER, SHADING_ORDER, 3))

    @staticmethod
    def restored(sensor_of: Sequence[int], gains: Tensor, shading: Tensor) -> "Exposure":
        exposure = Exposure(sensor_of)
        exposure.load_state_dict({"gains": gains, "shading": shading})
        return exposure

    def forward(self, weights: np.ndarray, width: int, height: int) -> Tensor:
        """[H, W, 3] factors for a view that takes after the training frames in these shares."""
        # Only differences between frames are learnt, so the Gaussians keep the colours of an average frame.
        gain = floats(weights - 1 / len(weights), self.gains.device) @ self.gains
        shares = floats(np.bincount(self.sensor_of, weights, len(self.shading)), self.gains.device)
        coefficients = torch.einsum("s,sijc->ijc", shares, self.shading)
        orders = torch.arange(SHADING_ORDER, device=gain.device)
        down, across = (
            torch.cos(torch.pi * (torch.arange(side, device=gain.device)[:, None] + 0.5) / side * orders)
            for side in (height, width)
        )
        coefficients = torch.cat([gain[None], coefficients.flatten(0, 1)[1:]]).view_as(coefficients)
        rows = torch.einsum("xj,ijc->ixc", across, coefficients).flatten(1)
        return (down @ rows).exp().view(height, width, 3)
