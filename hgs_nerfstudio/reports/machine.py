"""What hgs check says of this machine. Whatever it calls ready, it has just run."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from huggingface_hub import try_to_load_from_cache

from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.weights import DIFIX_REVISIONS, load_enhancer
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.perceptual import VGG_WEIGHTS
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.colmap import uses_gpu
from hgs_nerfstudio.runtime.devices import describe_device, usable_device

TRIAL_CAMERA = Camera(np.eye(4), 32, 32, 32.5, 32.5, 64, 64)
# What each needs from Hugging Face, and a file to look for.
DOWNLOADS = (
    ("hybrid-gs", "nvidia/difix_ref", "unet/diffusion_pytorch_model.safetensors"),
    ("hgs masks", MaskConfig.detector, "model.safetensors"),
    ("hgs masks", MaskConfig.segmenter, "model.safetensors"),
    ("--lpips vgg", VGG_WEIGHTS, "model.safetensors"),
)


def _try_rasteriser(device: torch.device) -> None:
    """One half-opaque Gaussian, there and back."""
    rows = [[0.0, 0, 5]], [[0.0] * 3], [[1.0, 0, 0, 0]], [[0.0]], [[0.0] * 3], [[[0.0] * 3]]
    ball = Gaussians(*(torch.tensor(row, device=device, requires_grad=True) for row in rows))
    alpha = rasterize(ball, TRIAL_CAMERA, Settings()).alpha[32, 32, 0]
    alpha.backward()
    assert ball.opacities.grad is not None
    # A sigmoid is 0.5 at 0, and its slope there is 0.25.
    if not np.allclose([alpha.item(), ball.opacities.grad.to_dense().item()], [0.5, 0.25], atol=1e-3):
        raise HgsError("It draws a test picture wrongly. Please report this, with the lines above.")


def _try_compact_enhancer(device: torch.device) -> None:
    enhancer = load_enhancer(EnhancerConfig("compact"), device)
    assert enhancer is not None
    enhancer.enhance(View(torch.rand(64, 64, 3, device=device)), [])


def describe_machine() -> Iterator[str]:
    """Raises after its last line if something is not ready."""
    device, failures = usable_device(), []
    yield describe_device(device)
    trials: dict[str, Callable[[torch.device], None]] = {
        "Rasteriser": _try_rasteriser,
        "Compact enhancer": _try_compact_enhancer,
    }
    for name, trial in trials.items():
        try:
            trial(device)
            yield f"{name}: ready"
        except (HgsError, RuntimeError) as error:
            failures.append(f"{name}: {error}")
            yield f"{name}: NOT READY"
    yield f"Depth maps: by {'the PatchMatch of COLMAP' if uses_gpu(device) else 'our own stereo'}"
    for user, model, file in DOWNLOADS:
        is_here = isinstance(try_to_load_from_cache(model, file, revision=DIFIX_REVISIONS.get(model)), str)
        yield f"Weights for {user}: {model} {'has been downloaded' if is_here else 'downloads on first use'}"
    yield f"Cache: {storage.cache_folder()}"
    if failures:
        raise HgsError(" ".join(failures))
