"""Refusing options that cannot work, before anything is read or written."""

import math
from typing import Any

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.cards import card_fault
from hgs_nerfstudio.runtime.devices import has_usable_gpu
from hgs_nerfstudio.runtime.options import flattened

# The least and the most that each may be.
RANGES = {
    "max-num-iterations": (0, math.inf),
    "stretch-metres": (30, math.inf),
    "pipeline.datamanager.camera-res-scale-factor": (1e-3, math.inf),
    "pipeline.model.sh-degree": (0, 3),
    "pipeline.model.num-downscales": (0, 8),
    "pipeline.model.ssim-lambda": (0, 1),
    "pipeline.model.street.depth-weight": (0, math.inf),
    "pipeline.model.street.max-stretch": (0, math.inf),
    "pipeline.seed.max-points": (1, math.inf),
    "pipeline.seed.max-features": (1, math.inf),
    "pipeline.seed.max-image-size": (16, math.inf),
    "pipeline.refinement.rounds": (0, math.inf),
    "pipeline.refinement.max-views": (1, math.inf),
    "pipeline.refinement.start": (0, 1),
    "pipeline.refinement.share": (0, 1),
    "pipeline.refinement.ssim-share": (0, 1),
}
# The road, the sky and the objects each need some.
START_RANGES = {"pipeline.model.max-gaussians": (1000, math.inf)}


def check_options(config: Any, is_new: bool) -> None:
    options, machine = flattened(config), config.machine
    for name, (least, most) in (RANGES | (START_RANGES if is_new else {})).items():
        if options[name] is not None and not least <= options[name] <= most:
            allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise HgsError(f"--{name} is {options[name]}; it must be {allowed}.")
    if machine.num_devices * machine.num_machines != 1:
        raise HgsError("One scene trains on one device. Leave --machine.num-devices and --machine.num-machines at 1.")
    if config.mixed_precision or config.use_grad_scaler:
        raise HgsError(
            "Splats train in fp32 alone: half precision is too coarse for poses and SSIM, and scaled gradients would "
            "upset growth. Leave --mixed-precision and --use-grad-scaler off."
        )


def usable_device_type(asked: str, is_named: bool) -> str:
    """A GPU that is only the default gives way to the CPU if torch cannot use it. The trainer then says why."""
    if asked == "cpu" or (asked == "cuda" and has_usable_gpu()):
        return asked
    if asked == "cuda" and not is_named:
        return "cpu"
    reason = (asked == "cuda" and card_fault()) or "It trains on an NVIDIA card or on the CPU."
    raise HgsError(f"hybrid-gs cannot use {asked} here. {reason} To use the CPU, pass --machine.device-type cpu.")
