"""What hybrid-gs is timed against: stock splatfacto, and Difix computed plainly."""

import runpy
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.difix import TIMESTEP, Difix
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.raster.gsplat_build import load_kernels
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.splats.schedules import fitted


def baseline_rasterizer(path: Path | None) -> Any:
    """gsplat's, or on a CPU, the function `rasterization` with the same signature in the file at `path`."""
    import gsplat

    if path is None:
        load_kernels()
    return gsplat.rasterization if path is None else runpy.run_path(str(path))["rasterization"]


def stock_trainer(data: Path, folder: Path, steps: int, cloud: Cloud, rasterizer: Path | None) -> Any:
    """Splatfacto with its schedules scaled to the run. Call it in a process of its own: it patches torch."""
    import torchmetrics.image.lpip
    from nerfstudio.configs.method_configs import method_configs
    from nerfstudio.models import splatfacto

    from hgs_nerfstudio.plugin.dataparser import StreetDataParser, StreetDataParserConfig

    class WithPoints(StreetDataParser):
        def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> Any:
            outputs = super()._generate_dataparser_outputs(split)
            outputs.metadata = {"points3D_xyz": cloud.points.clone(), "points3D_rgb": cloud.colours}
            return outputs

    splatfacto.rasterization = baseline_rasterizer(rasterizer)
    torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity = torch.nn.Identity  # type: ignore[misc,assignment]
    if best_device().type == "cpu":
        torch.compiler.set_stance("force_eager")
        for name in ("cuda", "pin_memory"):
            setattr(Tensor, name, lambda tensor: tensor)
    config = deepcopy(method_configs["splatfacto"])
    config.pipeline.datamanager.dataparser = StreetDataParserConfig(_target=WithPoints, data=data)
    config.max_num_iterations = config.optimizers["means"]["scheduler"].max_steps = steps
    config.steps_per_eval_image = config.steps_per_eval_all_images = 0
    model = config.pipeline.model
    for name in ("resolution_schedule", "sh_degree_interval", "stop_screen_size_at", "stop_split_at"):
        setattr(model, name, fitted(getattr(model, name), steps))
    model.warmup_length = min(model.warmup_length, steps // 10)
    return set_up(config, folder)


def set_up(config: Any, folder: Path) -> Any:
    config.machine.device_type, config.vis, config.output_dir = best_device().type, "tensorboard", folder
    config.logging.local_writer.enable, config.timestamp = False, "run"
    trainer = (config.settled(named=set()) if hasattr(config, "settled") else config).setup()
    trainer.setup()
    return trainer


def full_size_difix() -> Difix:
    """SD-Turbo's shapes, with random weights."""
    unet = {
        "attention_head_dim": [5, 10, 20, 20],
        "block_out_channels": [320, 640, 1280, 1280],
        "cross_attention_dim": 1024,
        "use_linear_projection": True,
    }
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    return Difix(unet, blocks | {"block_out_channels": [128, 256, 512, 512], "layers_per_block": 2}, 0.755, True)


@torch.no_grad()
def plain_difix(difix: Difix, render: Tensor, reference: Tensor) -> Tensor:
    """In fp32, encoding and decoding both views. It is spared the text encoder and the unmerged adapters."""
    vae, entering = difix.vae, []
    hooks = [block.register_forward_pre_hook(lambda _, x: entering.append(x[0])) for block in vae.encoder.down_blocks]
    for skip, block in zip(difix.skips, vae.decoder.up_blocks, strict=True):
        hooks.append(block.register_forward_pre_hook(lambda _, x, skip=skip: (x[0] + skip(entering.pop()), *x[1:])))
    views = torch.stack([render, reference]).permute(0, 3, 1, 2).contiguous()
    latent = vae.config.scaling_factor * vae.encode(2 * views - 1).latent_dist.mean
    noise = difix.unet(latent, TIMESTEP, difix.prompt.expand(2, -1, -1)).sample
    image = vae.decode((latent - 0.245**0.5 * noise) / 0.755**0.5 / vae.config.scaling_factor).sample
    for hook in hooks:
        hook.remove()
    return image[0] / 2 + 0.5
