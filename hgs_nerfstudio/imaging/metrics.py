"""PSNR, SSIM, LPIPS and the challenge score of one [H, W, 3] image."""

from typing import Literal

import torch
from torch import Tensor

from hgs_nerfstudio.imaging.losses import SSIM_RADIUS, masked_mean, ssim_map
from hgs_nerfstudio.imaging.perceptual import Perceptual

Protocol = Literal["standard", "euvs"]


def challenge_score(psnr: float, ssim: float, lpips: float) -> float:
    return 0.4 * psnr / 100 + 0.3 * ssim + 0.3 * (1 - lpips)


@torch.no_grad()
def measure(
    image: Tensor, truth: Tensor, keep: Tensor | None, perceptual: Perceptual | None, protocol: Protocol = "standard"
) -> dict[str, float]:
    """Means over kept pixels. The figures that depend on LPIPS carry its network's name.

    EUVS instead blacks out masked pixels for SSIM and LPIPS, averages those over the whole frame, and feeds LPIPS
    values from 0 to 1.
    """
    psnr = -10 * masked_mean((image - truth).square(), keep).clamp(min=1e-10).log10().item()
    if protocol == "euvs":
        if keep is not None:
            image, truth, keep = image * keep, truth * keep, None
        ssim = ssim_map(image, truth, zero_padded=True).mean().item()
    else:
        inner = (slice(SSIM_RADIUS, -SSIM_RADIUS),) * 2
        ssim = masked_mean(ssim_map(image, truth, keep)[inner], None if keep is None else keep[inner]).item()
    figures = {"psnr": psnr, "ssim": ssim}
    if perceptual is not None:
        lpips = perceptual(image, truth, keep, rescale=protocol != "euvs").item()
        figures[f"lpips_{perceptual.network}"] = lpips
        figures[f"score_{perceptual.network}"] = challenge_score(psnr, ssim, lpips)
    return figures
