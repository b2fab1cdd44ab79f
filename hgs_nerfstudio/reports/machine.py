"""What hgs check says of this machine."""

from collections.abc import Iterator

import torch
from huggingface_hub import try_to_load_from_cache

from hgs_nerfstudio.enhancer.weights import DIFIX_REVISIONS
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging.perceptual import VGG_WEIGHTS
from hgs_nerfstudio.masking.config import MaskConfig
from hgs_nerfstudio.raster import cuda
from hgs_nerfstudio.runtime import storage


def describe_machine() -> Iterator[str]:
    if torch.cuda.is_available():
        yield f"Device: {torch.cuda.get_device_name()}"
        try:
            cuda.require_toolkit()
            yield "nvcc: ready"
        except HgsError as error:
            yield f"nvcc: NOT READY. {error}"
    else:
        yield f"Device: the CPU, {torch.get_num_threads()} threads; nvcc is not needed"
    yield "Weights for hybrid-gs-lite: ready, since they ship with it"
    wanted = (
        ("hybrid-gs", "nvidia/difix_ref", "unet/diffusion_pytorch_model.safetensors"),
        ("hgs masks", MaskConfig.detector, "model.safetensors"),
        ("hgs masks", MaskConfig.segmenter, "model.safetensors"),
        ("--lpips vgg", VGG_WEIGHTS, "model.safetensors"),
    )
    for user, model, file in wanted:
        is_here = isinstance(try_to_load_from_cache(model, file, revision=DIFIX_REVISIONS.get(model)), str)
        yield f"Weights for {user}: {model} {'is ready' if is_here else 'is not here yet, and downloads on first use'}"
    yield f"Cache: {storage.cache_folder()}"
