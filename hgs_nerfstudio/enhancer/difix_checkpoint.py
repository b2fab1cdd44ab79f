"""Reading NVIDIA's public Difix checkpoints, without running any code that comes with them."""

import json
from pathlib import Path

import torch
from diffusers import DDPMScheduler
from safetensors.torch import load_file
from torch import Tensor
from transformers import CLIPTextModel, CLIPTokenizer

from hgs_nerfstudio.enhancer.difix import PROMPT_TOKENS, TIMESTEP, Difix
from hgs_nerfstudio.enhancer.interface import PROMPT

# peft's default, which the checkpoints were trained with and do not record.
LORA_ALPHA = 8
PARTS = ("unet", "vae")
REQUIRED = (
    *(f"{part}/{name}" for part in PARTS for name in ("config.json", "diffusion_pytorch_model.safetensors")),
    "scheduler/scheduler_config.json",
    "text_encoder/config.json",
    "text_encoder/model.safetensors",
    "tokenizer/merges.txt",
    "tokenizer/vocab.json",
    "tokenizer/tokenizer_config.json",
)


def _json(path: Path) -> dict:
    return json.loads(path.read_text(encoding="utf-8-sig"))


def blank_difix(folder: Path) -> Difix:
    """The network that a checkpoint's configs describe, with no memory behind it."""
    scheduler = DDPMScheduler(
        **{
            key: value
            for key, value in _json(folder / "scheduler/scheduler_config.json").items()
            if key in ("num_train_timesteps", "beta_start", "beta_end", "beta_schedule")
        }
    )
    two_view = _json(folder / "model_index.json")["unet"][0] != "diffusers"
    unet, vae = (_json(folder / part / "config.json") for part in PARTS)
    with torch.device("meta"):
        return Difix(unet, vae, scheduler.alphas_cumprod[TIMESTEP].item(), two_view)


def our_names(unet: dict[str, Tensor], vae: dict[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint's tensors under Difix's names here, with the decoder's LoRA merged in."""
    state, vae = {f"unet.{key}": value for key, value in unet.items()}, dict(vae)
    for key in [key for key in vae if key.endswith(".base_layer.weight")]:
        module = key.removesuffix(".base_layer.weight")
        down, up = (vae.pop(f"{module}.lora_{half}.vae_skip.weight").float().flatten(1) for half in "AB")
        vae[key] = vae[key].float() + LORA_ALPHA / len(down) * (up @ down).view_as(vae[key])
    for key, value in vae.items():
        skip = key.removeprefix("decoder.skip_conv_")
        state[f"vae.{key.replace('.base_layer', '')}" if skip == key else f"skips.{int(skip[0]) - 1}.weight"] = value
    return state


@torch.no_grad()
def _embedded_prompt(folder: Path) -> Tensor:
    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    encoder, report = CLIPTextModel.from_pretrained(
        folder / "text_encoder", use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"its text encoder lacks {min(report['missing_keys'])}")
    tokens = tokenizer(PROMPT, padding="max_length", max_length=PROMPT_TOKENS, return_tensors="pt").input_ids
    return encoder(tokens).last_hidden_state


def read_difix(folder: Path) -> Difix:
    if missing := [name for name in REQUIRED if not (folder / name).is_file()]:
        raise FileNotFoundError(f"it has no {missing[0]}")
    difix, prompt = blank_difix(folder), _embedded_prompt(folder)
    state = our_names(*(load_file(folder / part / "diffusion_pytorch_model.safetensors") for part in PARTS))
    difix.load_state_dict(state | {"prompt": prompt}, assign=True)
    return difix.float()
