"""Which of Difix's weights learn, and low-rank adapters for those that do not learn whole."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from hgs_nerfstudio.enhancer.difix import Difix

DECODER_RANK = 4


class _LowRank(nn.Module):
    def __init__(self, weight: Tensor, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, weight[0].numel()) * weight[0].numel() ** -0.5)
        self.up = nn.Parameter(torch.zeros(len(weight), rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).view_as(weight)


def _adapt(network: nn.Module, rank: int) -> None:
    for module in list(network.modules()):
        if isinstance(module, nn.Linear | nn.Conv2d):
            parametrize.register_parametrization(module, "weight", _LowRank(module.weight, rank))


def unfreeze(difix: Difix, lora_rank: int, checkpointing: bool) -> None:
    """As Difix was trained: the UNet, the skips, and adapters on the decoder."""
    difix.requires_grad_(False)
    difix.skips.requires_grad_(True)
    _adapt(difix.vae.decoder, DECODER_RANK)
    if lora_rank:
        _adapt(difix.unet, lora_rank)
    else:
        difix.unet.requires_grad_(True)
    if checkpointing:
        difix.checkpointing = True
        difix.unet.enable_gradient_checkpointing()


def merge_adapters(network: nn.Module) -> None:
    for module in list(network.modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")
