"""Masked L1 and SSIM, for splat training, fine-tuning and scoring alike.

Images are [H, W, 3]. `keep` is [H, W, 1], 1 or 0, or None for every pixel.
"""

from typing import Any

import torch
from torch import Tensor

from hgs_nerfstudio.imaging.filters import blur, gaussian_taps

SSIM_RADIUS = 5
_TAPS = gaussian_taps(1.5, SSIM_RADIUS)
_C1, _C2 = 0.01**2, 0.03**2


def masked_mean(values: Tensor, keep: Tensor | None) -> Tensor:
    """The mean over kept pixels; 0 if there are none."""
    return values.mean() if keep is None else (values * keep).sum() / (keep.sum() * values.shape[-1]).clamp(min=1e-6)


class _Ssim(torch.autograd.Function):
    """The gradient is written out, which takes half the time and memory of autograd's."""

    @staticmethod
    def forward(ctx: Any, image: Tensor, truth: Tensor, keep: Tensor, norm: Tensor) -> Tensor:
        x, y = image * keep, truth * keep
        moments = x, y, (x * x).addcmul_(y, y), x * y
        mean_x, mean_y, power, product = (blur(moment, _TAPS).mul_(norm) for moment in moments)
        cross, squares = mean_x * mean_y, (mean_x * mean_x).addcmul_(mean_y, mean_y)
        contrast, spread = product.sub_(cross).mul_(2).add_(_C2), power.sub_(squares).add_(_C2)
        light, brightness = cross.mul_(2).add_(_C1), squares.add_(_C1)
        ctx.save_for_backward(x, y, keep, norm, mean_x, mean_y, light, contrast, brightness, spread)
        return (light * contrast).div_(brightness).div_(spread)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple:
        x, y, keep, norm, mean_x, mean_y, light, contrast, brightness, spread = ctx.saved_tensors
        shared = (gradient * norm).mul_(2).div_(brightness).div_(spread)
        by_product = shared * light
        by_power = (by_product * contrast).div_(spread)
        by_mean = (shared * contrast).mul_(mean_y - (light / brightness).mul_(mean_x))
        by_mean.addcmul_(by_product, mean_y, value=-1).addcmul_(by_power, mean_x)
        total = blur(by_mean, _TAPS).addcmul_(blur(by_product, _TAPS), y).addcmul_(blur(by_power, _TAPS), x, value=-1)
        return total.mul_(keep), None, None, None


def ssim_map(image: Tensor, truth: Tensor, keep: Tensor | None = None, zero_padded: bool = False) -> Tensor:
    """SSIM at each pixel, with a gradient for `image`. A window's statistics come from its kept pixels alone.

    With `zero_padded`, masked pixels and those past the border count as black instead.
    """
    keep = torch.ones_like(image[..., :1]) if keep is None else keep
    norm = torch.ones_like(keep) if zero_padded else 1 / blur(keep, _TAPS).clamp(min=1e-6)
    # Broadcasting along the last axis is slow on the CPU.
    return _Ssim.apply(image, truth, torch.cat([keep] * 3, dim=-1), torch.cat([norm] * 3, dim=-1))


def photometric_loss(image: Tensor, truth: Tensor, keep: Tensor | None, ssim_share: float) -> Tensor:
    errors = (1 - ssim_share) * (image - truth).abs() + ssim_share * (1 - ssim_map(image, truth, keep))
    return masked_mean(errors, keep)
