"""What the camera did to the light: a colour gain for each frame, and a smooth shading for each sensor."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hgs_nerfstudio.imaging.shading import SHADING_ORDER, factors
from hgs_nerfstudio.runtime.devices import floats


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
    def starting(sensors: Sequence[str], shadings: Mapping[str, Tensor]) -> "Exposure":
        """From each training frame's sensor, and the shading that is known of some."""
        exposure = Exposure(sensor_numbers(sensors))
        for name, shading in shadings.items():
            exposure.shading.data[exposure.sensor_of[sensors.index(name)]] = shading
        return exposure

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
        return factors(torch.cat([gain[None], coefficients.flatten(0, 1)[1:]]).view_as(coefficients), width, height)
