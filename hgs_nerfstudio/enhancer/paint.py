"""A planner steers by the lines, which the survey placed better than an enhancer can. So it may not fade them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.imaging.filters import ramp

# Paint is brighter than the road to both its sides, within this many radians: by some, and surely by this much.
REACH, CONTRASTS = 0.035, (0.04, 0.1)
# Unless it keeps the first contrast, it is drawn as the splats have it once it has lost the second.
PLAIN_TO_SEE, FADED = 0.2, 0.02
# In metres above the ground: what is surely on it, and what is surely not.
HEIGHTS = 0.05, 0.15


def _greatest_within(plane: Tensor, reach: int) -> Tensor:
    """Along the rows of [H, W], by doubling the span."""
    greatest, span = F.pad(plane, (reach, reach), value=-torch.inf), 1
    while span <= 2 * reach:
        step = min(span, 2 * reach + 1 - span)
        greatest, span = torch.maximum(greatest[:, step:], greatest[:, :-step]), span + step
    return greatest


def _lift(rgb: Tensor, reach: int) -> Tensor:
    """[H, W] how much brighter each pixel is than what lies to both its sides."""
    grey = rgb @ rgb.new_full([3], 1 / 3)
    return grey - _greatest_within(-_greatest_within(-grey, reach), reach)


def with_paint_kept(enhanced: Tensor, render: Tensor, heights: Tensor, focal_length: float) -> Tensor:
    """[H, W, 3] from both pictures, and how far above the ground each pixel is."""
    drawn, left = (_lift(rgb, max(1, round(REACH * focal_length))) for rgb in (render, enhanced))
    shares = ramp(drawn, *CONTRASTS) * (1 - ramp(heights.nan_to_num(torch.inf), *HEIGHTS))
    has_faded = ramp(drawn.clamp(max=PLAIN_TO_SEE) - left, 0, FADED)
    return enhanced.lerp(render, (shares * has_faded)[..., None])
