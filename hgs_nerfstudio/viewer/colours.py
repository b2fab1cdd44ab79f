"""Each output of a picture, as colours."""

import math

import numpy as np
from matplotlib import colormaps
from torch import Tensor

from hgs_nerfstudio.imaging.filters import ramp
from hgs_nerfstudio.runtime.devices import floats
from hgs_nerfstudio.street.picture import Picture

# In metres: depths are told apart between these, by their ratios.
NEAREST, FURTHEST = 2.0, 100.0
CLASS_COLOURS = np.array([[70, 130, 180], [128, 64, 128], [107, 142, 35], [220, 20, 60], [250, 170, 30]]) / 255
OUTPUTS = ("rgb", "rgb_raw", "depth", "confidence", "classes")


def _by_scale(shares: Tensor, scale: str) -> Tensor:
    colours = floats(colormaps[scale](np.arange(256))[:, :3], shares.device)
    return colours[(shares * (len(colours) - 1)).long()]


def coloured(picture: Picture, output: str) -> Tensor:
    """[H, W, 3] for one of OUTPUTS. Near things are red, and the sky has no depth, so it is black."""
    if output == "depth":
        nearness = ramp(picture.depth.log(), math.log(FURTHEST), math.log(NEAREST))
        return _by_scale(nearness, "turbo") * (picture.surface_depth() > 0)[..., None]
    if output == "confidence":
        return _by_scale(picture.confidence.clamp(0, 1), "viridis")
    if output == "classes":
        return floats(CLASS_COLOURS, picture.classes.device)[picture.classes.long()]
    return getattr(picture, output)
