"""What goes into the rasteriser and what comes out. Names and conventions are splatfacto's and gsplat's."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# The harmonic of degree 0: a colour is 0.5 + SH_DC · features_dc, plus the higher bands.
SH_DC = 0.28209479177387814
# As in gsplat, a splat adds nothing to a pixel below the first, and is never more opaque than the second.
MIN_ALPHA, MAX_ALPHA = 1 / 255, 0.999


class Gaussians(NamedTuple):
    means: Tensor
    """[N, 3]"""
    scales: Tensor
    """[N, 3] logarithms of the standard deviations"""
    quats: Tensor
    """[N, 4] w, x, y, z, of any length"""
    opacities: Tensor
    """[N, 1] logits"""
    features_dc: Tensor
    """[N, 3]"""
    features_rest: Tensor
    """[N, K, 3] the higher bands of spherical harmonics"""

    @property
    def base_colours(self) -> Tensor:
        """[N, 3] without the higher bands."""
        return self.features_dc * SH_DC + 0.5

    def select(self, rows: Tensor) -> "Gaussians":
        """They pass no gradient."""
        return Gaussians(*(values.detach()[rows] for values in self))

    def check_shapes(self, count: int) -> None:
        """For Gaussians from a file: the kernels trust these, and check no bounds."""
        bands = self.features_rest.shape[1]
        for (name, values), row in zip(self._asdict().items(), ([3], [3], [4], [1], [3], [bands, 3]), strict=True):
            if list(values.shape) != [count, *row]:
                raise ValueError(f"its {name} have the shape {list(values.shape)}, and not {[count, *row]}")


class Settings(NamedTuple):
    sh_degree: int = 0
    near: float = 0.01
    antialiased: bool = False
    inverse_depth: bool = False
    """Composite 1 / z in place of z, so that a little sky behind a leaf does not swamp its depth."""
    absgrad: bool = True
    """Whether `screen_gradient` sums each pixel's pull by magnitude."""


class Raster(NamedTuple):
    rgb: Tensor
    """[H, W, 3] over black"""
    depth: Tensor
    """[H, W, 1] composited like a colour; divide by alpha for the expected value"""
    alpha: Tensor
    """[H, W, 1]"""
    visible: Tensor
    """[V] ascending indices of the Gaussians in view"""
    radii: Tensor
    """[V] three standard deviations along the longest axis, in pixels"""
    screen_gradient: Callable[[], Tensor]
    """After backward: [V, 2] gradient with respect to the projected centres, in pixels"""

    def over(self, background: Tensor) -> Tensor:
        return torch.addcmul(self.rgb, 1 - self.alpha, background)
