"""Attention in bf16 on a CPU without AMX, where torch's fused kernel runs no faster than it does in fp32."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Scores for this many pairs of tokens stay in the cache between the two products.
SLICE = 1_200_000


def sliced_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Over [B, heads, tokens, width], by plain matrix products."""
    # What all keys share cancels in the softmax, and would use up the scores' few bits.
    centred = (keys.float() - keys.float().mean(2, keepdim=True)) * keys.shape[-1] ** -0.5
    heads = (x.flatten(0, 1).contiguous() for x in (queries, centred.to(keys.dtype).mT, values))
    rows = max(128, SLICE // keys.shape[2])
    parts = [(some @ k).softmax(-1) @ v for q, k, v in zip(*heads, strict=True) for some in q.split(rows)]
    return torch.cat(parts).view(queries.shape)


class FasterAttention(TorchFunctionMode):
    """Within it, diffusers' unmasked attention is sliced. For inference alone: a gradient would keep every score."""

    @staticmethod
    def helps(weights: Tensor) -> bool:
        return weights.is_cpu and weights.dtype == torch.bfloat16 and not torch.cpu._is_amx_tile_supported()

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (
            sliced_attention(*args) if function is F.scaled_dot_product_attention else function(*args, **kwargs or {})
        )
