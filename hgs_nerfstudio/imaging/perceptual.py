"""LPIPS, over either of its networks."""

import warnings
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging.losses import masked_mean

Network = Literal["alex", "vgg"]
VGG_WEIGHTS = "timm/vgg16.tv_in1k"
MIN_SIDE = 32


def _imagenet_weights(network: Network) -> dict[str, Tensor]:
    if network == "alex":
        from torchvision.models import AlexNet_Weights

        return AlexNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True, check_hash=True)
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    return load_file(hf_hub_download(VGG_WEIGHTS, "model.safetensors"))


def _distances(a: Tensor, b: Tensor, weights: Tensor) -> Tensor:
    """Weighted squared distances between [H, W, C] features at unit length, multiplied out for speed."""
    both = F.pad(weights, (0, 1), value=1)
    (aa, a_length), (bb, b_length) = ((x.square() @ both).split(1, dim=-1) for x in (a, b))
    a_scale, b_scale = (a_length + 1e-12).rsqrt(), (b_length + 1e-12).rsqrt()
    return aa * a_scale**2 + bb * b_scale**2 - 2 * (a * b @ weights) * a_scale * b_scale


class Perceptual:
    """Not a module, so that its weights stay out of whatever holds it."""

    def __init__(
        self, network: Network, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> None:
        import lpips

        try:
            weights = _imagenet_weights(network)
        except Exception as error:  # Each downloader has its own family of errors.
            other = "vgg" if network == "alex" else "alex"
            raise HgsError(
                f"The {network} weights for LPIPS could not be had ({error}). Connect to the internet once, or "
                f"choose the other network with --lpips {other} (--pipeline.model.lpips when training)."
            ) from error
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
            model = lpips.LPIPS(net=network, pnet_rand=True, verbose=False)
        # lpips files torchvision's layers under slices, keeping their numbers.
        model.net.load_state_dict({key: weights[f"features.{key.partition('.')[2]}"] for key in model.net.state_dict()})
        self.network, self._dtype = network, dtype
        self._model = model.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)
        model.net.to(dtype)

    def __call__(self, image: Tensor, truth: Tensor, keep: Tensor | None = None, rescale: bool = True) -> Tensor:
        """The distance between [H, W, 3] images, over kept pixels. Masked ones are made equal, so give no gradient."""
        if min(image.shape[:2]) < MIN_SIDE:
            raise HgsError(f"LPIPS needs images of at least {MIN_SIDE}×{MIN_SIDE}. Downscale them less.")
        if keep is not None:
            image, truth = (torch.lerp(torch.full_like(x, 0.5), x, keep) for x in (image, truth))
        model, total = self._model, image.new_zeros(())
        inputs = (model.scaling_layer((2 * x - 1 if rescale else x).permute(2, 0, 1)[None]) for x in (image, truth))
        outputs = (model.net(x.to(self._dtype, memory_format=torch.channels_last)) for x in inputs)
        for layer, *features in zip(model.lins, *outputs, strict=True):
            ours, theirs = (x[0].permute(1, 2, 0).float() for x in features)
            distances = _distances(ours, theirs, layer.model[-1].weight.view(-1, 1))
            height, width = distances.shape[:2]
            shares = None if keep is None else F.adaptive_avg_pool2d(keep[None, ..., 0], (height, width))
            total = total + masked_mean(distances, None if shares is None else shares[0, ..., None])
        return total
