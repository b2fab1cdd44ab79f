"""Small image filters over tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from hgs_nerfstudio.kernels.blur import filter_image
from hgs_nerfstudio.kernels.simd import WIDTH


def gaussian_taps(sigma: float, radius: int) -> np.ndarray:
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(np.float32)


@lru_cache(maxsize=16)
def _kernel(taps: tuple[float, ...], planes: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.tensor([[taps]] * planes, dtype=dtype, device=device)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = was_enabled


def convolve_with_torch(image: Tensor, taps: np.ndarray) -> Tensor:
    """In full precision. cuDNN and cuBLAS may round to TF32, which ruins SSIM's differences of squares.

    Two or more planes, each filtered by itself, get a kernel of torch's own that never does.
    """
    channels = image.shape[-1]
    planes = image.permute(2, 0, 1).expand(max(2, channels), -1, -1).contiguous()[None]
    kernel = _kernel(tuple(taps.tolist()), planes.shape[1], image.device, image.dtype)
    with _without_cudnn():
        for shaped in (kernel[..., None], kernel[:, None]):
            planes = F.conv2d(planes, shaped, padding="same", groups=len(kernel))
    return planes[0, :channels].permute(1, 2, 0)


def blur(image: Tensor, taps: np.ndarray) -> Tensor:
    """Filter [H, W, C] down and across with symmetric taps, over zero padding. It passes no gradient."""
    if image.is_cuda or image.dtype != torch.float32 or image[0].numel() < WIDTH:
        return convolve_with_torch(image, taps)
    result = torch.empty(image.shape)
    filter_image(image.contiguous().numpy(), taps, result.numpy())
    return result


def box_sum(planes: Tensor) -> Tensor:
    """Sums over 5×5 windows of [..., H + 4, W + 4], giving [..., H, W]."""
    for axis in (-1, -2):
        length = planes.shape[axis] - 4
        pairs = planes.narrow(axis, 0, length + 2) + planes.narrow(axis, 1, length + 2)
        planes = (pairs.narrow(axis, 0, length) + pairs.narrow(axis, 2, length)).add_(planes.narrow(axis, 4, length))
    return planes


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    """0 at `start` and 1 at `end`."""
    return ((values - start) / (end - start)).clamp(0, 1)


def pad_edges(plane: Tensor, margin: int) -> Tensor:
    return F.pad(plane[None], [margin] * 4, mode="replicate")[0]


def middle_of(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return torch.maximum(torch.minimum(a, b), torch.minimum(torch.maximum(a, b), c))


def median3(plane: Tensor) -> Tensor:
    """The median of three across, then of three down, for [H, W]."""
    plane = pad_edges(plane, 1)
    for axis in (0, 1):
        plane = middle_of(*(plane.narrow(axis, start, plane.shape[axis] - 2) for start in range(3)))
    return plane


def resample(image: Tensor, size: tuple[int, int]) -> Tensor:
    """[H, W] or [H, W, C] at another (width, height): bilinear, and antialiased when it shrinks."""
    if (image.shape[1], image.shape[0]) == size:
        return image
    planes = image.reshape(*image.shape[:2], -1).permute(2, 0, 1)[None]
    planes = F.interpolate(planes, size[::-1], mode="bilinear", antialias=size[0] < image.shape[1])
    return planes[0].permute(1, 2, 0).reshape(*size[::-1], *image.shape[2:])


def pick_pixels(plane: Tensor, size: tuple[int, int]) -> Tensor:
    """[H, W] at another (width, height), by nearest neighbour: depths must not blend across an edge."""
    return F.interpolate(plane[None, None], size[::-1], mode="nearest-exact")[0, 0]


def smoothed(image: Tensor, taps: np.ndarray, is_known: Tensor | None = None) -> Tensor:
    """[H, W, C] blurred over its known pixels alone, and so as bright at its edges."""
    weights = torch.ones_like(image[..., :1]) if is_known is None else is_known[..., None].float()
    sums = blur(torch.cat([image * weights, weights], dim=-1), taps)
    return sums[..., :-1] / sums[..., -1:]


def nearest_known(image: Tensor, is_known: Tensor) -> Tensor:
    """[H, W, ...] on the CPU, with each pixel that is not known taken from the nearest that is, if any is."""
    if not is_known.any():
        return image
    rows, columns = distance_transform_edt(~is_known.numpy(), return_distances=False, return_indices=True)
    return image[torch.from_numpy(rows), torch.from_numpy(columns)]
