"""A planner steers by the lines, and the survey has placed them better than an enhancer can. So it may not dim them."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Paint is brighter than the road to both its sides, within this many radians: by some, and surely by this much.
REACH, CONTRASTS = 0.035, (0.04, 0.1)
# In metres above the ground: what is surely on it, and what is surely not.
HEIGHTS = 0.05, 0.15


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


def with_paint_kept(enhanced: Tensor, render: Tensor, heights: Tensor, focal_length: float) -> Tensor:
    """[H, W, 3] from both pictures, and how far above the ground each pixel is."""
    reach, grey = max(1, round(REACH * focal_length)), render.mean(-1)[None]
    darkest = -F.max_pool1d(-grey, 2 * reach + 1, 1, reach)
    lift = (grey - F.max_pool1d(darkest, 2 * reach + 1, 1, reach))[0]
    shares = _ramp(lift, *CONTRASTS) * (1 - _ramp(heights.nan_to_num(torch.inf), *HEIGHTS))
    return enhanced + (shares * (grey[0] - enhanced.mean(-1)).clamp(min=0))[..., None]
