"""Difix: one denoising step of SD-Turbo, with skips around its VAE and self-attention shared with a reference."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hgs_nerfstudio.enhancer.attention import FasterAttention
from hgs_nerfstudio.enhancer.interface import Enhancer, View
from hgs_nerfstudio.imaging.filters import resample

TIMESTEP, PROMPT_TOKENS = 199, 77
CACHED_REFERENCES = 4


class _JointAttention(AttnProcessor2_0):
    """The batch is the render and its reference, and their tokens form one sequence."""

    def __call__(self, attn: nn.Module, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        joint = hidden_states.reshape(1, -1, hidden_states.shape[-1])
        return super().__call__(attn, joint, *args, **kwargs).reshape(hidden_states.shape)


def _folded(convolution: nn.Conv2d) -> nn.ConvTranspose2d:
    """Doubling by nearest neighbour and a 3×3 convolution, as one layer with 4 taps an output in place of 9."""
    spread = convolution.weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
    layer = nn.ConvTranspose2d(convolution.in_channels, convolution.out_channels, 4, 2, 1, device="meta")
    layer.weight = nn.Parameter((spread @ convolution.weight @ spread.T).transpose(0, 1))
    layer.bias = convolution.bias
    return layer


class Difix(Enhancer):
    kind = "difix"
    prompt: Tensor
    checkpointing = False

    def __init__(self, unet: dict, vae: dict, signal: float, two_view: bool, size: Sequence[int] = (720, 1280)) -> None:
        """`unet` and `vae` are diffusers configs; `signal` is the cumulative alpha at the one timestep; `size`
        bounds the sides that it works at.
        """
        super().__init__()
        self.settings = {"unet": unet, "vae": vae, "signal": signal, "two_view": two_view, "size": list(size)}
        self.reference_offsets = (0.0,) if two_view else ()
        self.unet = UNet2DConditionModel.from_config(unet)
        self.vae = AutoencoderKL.from_config(
            {k: v for k, v in vae.items() if k not in ("lora_rank", "gamma", "ignore_skip")}
        )
        widths = vae["block_out_channels"]
        entering, leaving = [widths[0], *widths[:-1]][::-1], [*widths[1:], widths[-1]][::-1]
        self.skips = nn.ModuleList(nn.Conv2d(*pair, 1, bias=False) for pair in zip(entering, leaving, strict=True))
        self.register_buffer("prompt", torch.zeros(1, PROMPT_TOKENS, unet["cross_attention_dim"]))
        for name, module in self.unet.named_modules():
            if name.endswith("attn1"):
                module.set_processor(_JointAttention())
        self._latents: list[tuple[Tensor, tuple[int, int], Tensor]] = []

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        short, long = sorted(self.settings["size"])
        scale = min(1, long / max(width, height), short / min(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))

    def for_inference(self, device: torch.device, dtype: torch.dtype) -> Enhancer:
        with torch.no_grad():
            for block in self.vae.decoder.up_blocks:
                if block.upsamplers:
                    block.upsamplers[0] = _folded(block.upsamplers[0].conv)
        return super().for_inference(device, dtype)

    def enhance(self, render: View, references: Sequence[View]) -> Tensor:
        with FasterAttention() if FasterAttention.helps(self.prompt) else nullcontext():
            return super().enhance(render, references)

    def _encode(self, rgb: Tensor, size: tuple[int, int]) -> tuple[Tensor, list[Tensor]]:
        """The latent, and what enters each of the encoder's down blocks."""
        image = F.pad(resample(rgb, size).permute(2, 0, 1)[None], (0, -size[0] % 8, 0, -size[1] % 8), mode="replicate")
        encoder, entering = self.vae.encoder, []
        hidden = encoder.conv_in((2 * image - 1).to(self.prompt.dtype, memory_format=torch.channels_last))
        for block in encoder.down_blocks:
            entering.append(hidden)
            hidden = block(hidden)
        moments = self.vae.quant_conv(encoder.conv_out(F.silu(encoder.conv_norm_out(encoder.mid_block(hidden)))))
        return moments.chunk(2, dim=1)[0].float() * self.vae.config.scaling_factor, entering

    def _reference_latent(self, rgb: Tensor, size: tuple[int, int]) -> Tensor:
        """Neighbouring targets share a reference, so the last few are kept."""
        for known, known_size, latent in self._latents:
            if known_size == size and torch.equal(known, rgb):
                return latent
        latent = self._encode(rgb, size)[0]
        self._latents = [(rgb.clone(), size, latent), *self._latents][:CACHED_REFERENCES]
        return latent

    def _decode(self, latent: Tensor, entering: list[Tensor]) -> Tensor:
        decoder, options = self.vae.decoder, self.settings["vae"]

        def up(index: int, hidden: Tensor, skipped: Tensor) -> Tensor:
            if not options.get("ignore_skip", False):
                hidden = hidden + self.skips[index](skipped * options.get("gamma", 1.0))
            return decoder.up_blocks[index](hidden)

        latent = (latent / self.vae.config.scaling_factor).to(self.prompt.dtype)
        hidden = decoder.mid_block(decoder.conv_in(self.vae.post_quant_conv(latent)))
        for index in range(len(decoder.up_blocks)):
            inputs = index, hidden, entering.pop()
            hidden = checkpoint(up, *inputs, use_reentrant=False) if self.checkpointing else up(*inputs)
        return decoder.conv_out(F.silu(decoder.conv_norm_out(hidden))).float()

    def forward(self, render: View, references: Sequence[View]) -> Tensor:
        height, width = render.rgb.shape[:2]
        size, signal = self.working_size(width, height), self.settings["signal"]
        # The encoder is never trained.
        with torch.no_grad():
            latent, entering = self._encode(render.rgb, size)
            others = [self._reference_latent(view.rgb, size) for view in references[: len(self.reference_offsets)]]
        views = torch.cat([latent, *others]).to(self.prompt.dtype)
        noise = self.unet(views, TIMESTEP, self.prompt.expand(len(views), -1, -1)).sample[:1].float()
        image = self._decode((latent - (1 - signal) ** 0.5 * noise) / signal**0.5, entering)[..., : size[1], : size[0]]
        if size != (width, height):
            image = F.interpolate(image, (height, width), mode="bicubic")
        return image[0].permute(1, 2, 0) / 2 + 0.5
