"""A random Difix checkpoint in the public layout, and the plain computation over it, on stock diffusers modules."""

import json
import string

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from safetensors.torch import load_file, save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

WEIGHTS = "diffusion_pytorch_model.safetensors"
SKIP_SHAPES = ((16, 16), (16, 12), (16, 8), (12, 8))


def _edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _write_text_models(folder):
    letters = [*string.ascii_lowercase, *(letter + "</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer/vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer/tokenizer_config.json").write_text('{"pad_token": "!", "model_max_length": 77}')
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = CLIPTextConfig(vocab_size=55, bos_token_id=53, eos_token_id=54, pad_token_id=0, **sizes)
    CLIPTextModel(config).save_pretrained(folder / "text_encoder")


def _write_vae(folder):
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    AutoencoderKL(block_out_channels=[8, 12, 16, 16], norm_num_groups=4, **blocks).save_pretrained(folder)
    state = {key: value.clone() for key, value in load_file(folder / WEIGHTS).items()}
    state |= {
        f"decoder.skip_conv_{i}.weight": 0.1 * torch.randn(*shape, 1, 1) for i, shape in enumerate(SKIP_SHAPES, 1)
    }
    for key in [key for key in state if key.startswith("decoder.") and state[key].dim() > 1]:
        module, weight = key.removesuffix(".weight"), state.pop(key)
        state[f"{module}.base_layer.weight"] = weight
        if f"{module}.bias" in state:
            state[f"{module}.base_layer.bias"] = state.pop(f"{module}.bias")
        state[f"{module}.lora_A.vae_skip.weight"] = 0.05 * torch.randn(4, *weight.shape[1:])
        state[f"{module}.lora_B.vae_skip.weight"] = 0.05 * torch.randn(len(weight), 4, *[1] * (weight.dim() - 2))
    save_file(state, folder / WEIGHTS)
    _edit_json(folder / "config.json", lora_rank=4, gamma=0.8, ignore_skip=False)


def write_tiny_difix(folder):
    torch.manual_seed(0)
    UNet2DConditionModel(
        block_out_channels=[8, 16],
        down_block_types=["CrossAttnDownBlock2D", "DownBlock2D"],
        up_block_types=["UpBlock2D", "CrossAttnUpBlock2D"],
        layers_per_block=1,
        cross_attention_dim=8,
        attention_head_dim=2,
        norm_num_groups=4,
        use_linear_projection=True,
    ).save_pretrained(folder / "unet")
    _write_vae(folder / "vae")
    _write_text_models(folder)
    DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear").save_pretrained(
        folder / "scheduler"
    )
    (folder / "model_index.json").write_text('{"unet": ["unet_2d_condition", "UNet2DConditionModel"]}')
    return folder


def _unmerged_vae(folder):
    """The stock VAE with each adapter run beside its layer, and the skips as functions."""
    state = load_file(folder / WEIGHTS)
    vae = AutoencoderKL.from_config(AutoencoderKL.load_config(folder))
    vae.load_state_dict({key.replace(".base_layer", ""): value for key, value in state.items()}, strict=False)

    def adapter(name, x):
        down, up = (state[f"{name}.lora_{half}.vae_skip.weight"] for half in "AB")
        if down.dim() == 2:
            return 2 * F.linear(F.linear(x, down), up)
        return 2 * F.conv2d(F.conv2d(x, down, padding="same"), up)

    for name, module in vae.named_modules():
        if f"{name}.lora_A.vae_skip.weight" in state:
            module.register_forward_hook(lambda _, inputs, output, name=name: output + adapter(name, inputs[0]))

    def skip(number, x):
        name = f"decoder.skip_conv_{number}"
        return F.conv2d(x, state[f"{name}.base_layer.weight"]) + adapter(name, x)

    return vae, skip


@torch.no_grad()
def plain_difix(folder, *views):
    """The first of the [H, W, 3] views, enhanced."""
    vae, skip = _unmerged_vae(folder / "vae")
    unet, entering = UNet2DConditionModel.from_pretrained(folder / "unet"), []
    for block in vae.encoder.down_blocks:
        block.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0]))
    for index, block in enumerate(vae.decoder.up_blocks):
        block.register_forward_pre_hook(lambda _, x, i=index: (x[0] + skip(i + 1, 0.8 * entering[3 - i]), *x[1:]))
    for name, module in unet.named_modules():
        if name.endswith("attn1"):
            module.register_forward_pre_hook(lambda _, x: (torch.cat(list(x[0]))[None],))
            module.register_forward_hook(lambda _, x, output: torch.stack(output[0].chunk(len(views))))
    tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer")
    tokens = tokenizer(["remove degradation"] * len(views), padding="max_length", return_tensors="pt").input_ids
    prompt = CLIPTextModel.from_pretrained(folder / "text_encoder")(tokens)[0]
    latent = 0.18215 * vae.encode(2 * torch.stack(views).permute(0, 3, 1, 2) - 1).latent_dist.mean
    clean = (latent - (1 - 0.75523806) ** 0.5 * unet(latent, 199, prompt).sample) / 0.75523806**0.5
    return (vae.decode(clean / 0.18215).sample[0].permute(1, 2, 0) / 2 + 0.5).clamp(0, 1)
