"""Where to compute, in what precision, and getting data there."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.runtime.cards import card_fault
from hgs_nerfstudio.runtime.console import say

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def has_usable_gpu() -> bool:
    return torch.cuda.is_available() and card_fault() is None


def usable_device() -> torch.device:
    return torch.device("cuda" if has_usable_gpu() else "cpu")


def describe_device(device: torch.device) -> str:
    """With the reason, if this is the CPU for want of a card that torch can use."""
    if device.type == "cuda":
        free, total = (size / 2**30 for size in torch.cuda.mem_get_info(device))
        return f"Device: {torch.cuda.get_device_name(device)}, with {free:.1f} of {total:.1f} GB free"
    fault = card_fault()
    return f"Device: the CPU, {torch.get_num_threads()} threads" + (f", and NOT THE GPU. {fault}" if fault else "")


@cache
def _announced(device: torch.device) -> torch.device:
    say(describe_device(device))
    return device


def best_device() -> torch.device:
    """It is named the first time that it is asked for."""
    return _announced(usable_device())


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return PRECISIONS[precision]
    if device.type == "cuda":
        # Cards without bf16 are small ones too, on which Difix would not fit in fp32.
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def upload(values: Tensor, device: torch.device) -> Tensor:
    """To the device, without waiting for the work that is queued there, as a plain copy to a GPU does."""
    if device.type != "cuda" or values.is_cuda:
        return values.to(device)
    return values.pin_memory().to(device, non_blocking=True)


def floats(values: np.ndarray | list | tuple, device: torch.device) -> Tensor:
    """A few numbers as float32 on the device."""
    return upload(torch.tensor(values, dtype=torch.float32), device)
