"""Where to compute, and in what precision."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    is_cuda = device.type == "cuda"
    is_native = torch.cuda.is_bf16_supported(False) if is_cuda else torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32
