"""Refusing options that cannot work, before anything is read or written."""

import math
from typing import Any

import torch

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime.options import flattened

# The least and the most that each may be.
RANGES = {
    "max-num-iterations": (1, math.inf),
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
    if machine.device_type != "cpu" and not (machine.device_type == "cuda" and torch.cuda.is_available()):
        raise HgsError(f"hybrid-gs cannot use {machine.device_type} here. Pass --machine.device-type cpu.")
    if machine.device_type == "cuda":
        from hgs_nerfstudio.raster.cuda import require_toolkit

        require_toolkit()
