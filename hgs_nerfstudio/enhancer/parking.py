"""During training on a GPU, the enhancer waits in main memory, so that the card is the Gaussians'."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hgs_nerfstudio.enhancer.interface import Enhancer, View
from hgs_nerfstudio.enhancer.references import CACHED_VIEWS
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera

# For each pixel of a reference: its photograph; or with geometry also its render, its depth and its mask.
PHOTOGRAPH_BYTES, GEOMETRY_BYTES = 12, 29


@contextmanager
def visiting(enhancer: Enhancer | None, device: torch.device) -> Iterator[None]:
    """Have it on the device, and afterwards back where it was."""
    if enhancer is None or device.type != "cuda" or next(enhancer.parameters()).is_cuda:
        yield
        return
    try:
        torch.cuda.empty_cache()
        enhancer.to(device)
        yield
    finally:
        enhancer.to("cpu")
        torch.cuda.empty_cache()


def trial_bytes(enhancer: Enhancer, camera: Camera, device: torch.device) -> int:
    """Enhance one frame of this size on the card now, and return the memory that enhancing takes there."""
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    try:
        with visiting(enhancer, device):
            rgb = torch.full((camera.height, camera.width, 3), 0.5, device=device)
            view = View(rgb, camera, torch.full_like(rgb[..., 0], 10.0), None, rgb)
            enhancer.enhance(view, [view] * len(enhancer.reference_offsets))
    except torch.OutOfMemoryError:
        raise HgsError(
            f"The enhancer does not fit on this GPU at {camera.width}×{camera.height}. Shrink the frames with "
            "street-data --downscale-factor, or pass --pipeline.enhancer.model compact."
        ) from None
    pixel_bytes = GEOMETRY_BYTES if enhancer.uses_geometry else PHOTOGRAPH_BYTES
    references = CACHED_VIEWS * pixel_bytes * camera.width * camera.height
    return torch.cuda.max_memory_allocated(device) - before + references
