"""Multi-view stereo on any torch device: a smoothed plane sweep on small images, then refinement up a pyramid.

Everything is in inverse depth, where 0 is infinity.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.imaging.filters import median3, pad_edges, resample
from hgs_nerfstudio.seeding.matching_cost import Matcher, StereoView
from hgs_nerfstudio.seeding.stereo_kernels import add_scanline_costs

SWEEP_PIXELS = 50_000
PLANES = 64
MAX_COST = 0.68
SMALL_STEP_PENALTY, JUMP_PENALTY = 0.06, 0.6
# A depth is dropped if one step changes it by more than this share.
MAX_UNCERTAINTY = 0.6


def scanline_costs_in_torch(costs: Tensor) -> Tensor:
    """Semi-global matching along the first axis of [L, M, D], in both directions."""
    paths = torch.stack([costs, costs.flip(0)], dim=1)
    for index in range(1, len(paths)):
        before = paths[index - 1] - paths[index - 1].amin(-1, keepdim=True)
        beside = F.pad(before, (1, 1), value=JUMP_PENALTY)
        beside = torch.minimum(beside[..., 2:], beside[..., :-2]).add_(SMALL_STEP_PENALTY)
        paths[index] += torch.minimum(before, beside).clamp_(max=JUMP_PENALTY)
    return paths[:, 0] + paths[:, 1].flip(0)


def scanline_costs(costs: Tensor) -> Tensor:
    if costs.is_cuda:
        return scanline_costs_in_torch(costs)
    totals = torch.zeros(costs.shape)
    add_scanline_costs(costs.contiguous().numpy(), SMALL_STEP_PENALTY, JUMP_PENALTY, totals.numpy())
    return totals


def _first_least(costs: Tensor) -> tuple[Tensor, Tensor]:
    """As `costs.min(0)`, which is several times slower on a CPU."""
    best, countdown = costs.amin(0), torch.arange(len(costs), 0, -1, device=costs.device)[:, None, None]
    is_best = (best - costs).sign_().add_(1)
    return best, len(costs) - is_best.mul_(countdown.float()).amax(0).long()


def lowest(costs: Tensor) -> tuple[Tensor, Tensor]:
    """The least of [D, H, W] costs, and its index refined by a parabola."""
    best, index = _first_least(costs)
    inner = index.clamp(1, len(costs) - 2)[None]
    before, at, after = (costs.gather(0, inner + offset)[0] for offset in (-1, 0, 1))
    vertex = (before - after) / (2 * (before + after - 2 * at)).clamp(min=1e-6)
    return best, index + vertex.clamp(-0.5, 0.5) * (index == inner[0])


def _sweep(matcher: Matcher, nearest: float) -> Tensor:
    # Squaring packs the planes closer in the distance, where the longest baselines see.
    planes = torch.linspace(0, 1, PLANES, device=matcher.grey.device).square() / nearest
    costs = matcher.costs(planes[:, None, None]).permute(1, 2, 0)
    smoothed = scanline_costs(costs) + scanline_costs(costs.transpose(0, 1)).transpose(0, 1)
    return (lowest(smoothed.permute(2, 0, 1).contiguous())[1] / (PLANES - 1)).square() / nearest


def _refine(matcher: Matcher, inverse_depth: Tensor, nearest: float) -> tuple[Tensor, Tensor, Tensor]:
    """A better map, its cost, and the step that was searched with."""
    height, width = inverse_depth.shape
    # Depth edges sit a few pixels out after a coarser level, so each pixel may take a neighbour's surface.
    padded = pad_edges(inverse_depth, 4)
    maps = torch.stack([padded[y : y + height, x : x + width] for y, x in ((4, 4), (0, 4), (8, 4), (4, 0), (4, 8))])
    costs = matcher.costs(maps)
    costs[0] -= 0.05
    inverse_depth = median3(maps.gather(0, _first_least(costs)[1][None])[0])
    step = matcher.step(inverse_depth)
    stride, offsets = step.clamp(max=0.02 / nearest), torch.arange(-2.0, 3, device=step.device)[:, None, None]
    cost, index = lowest(matcher.costs(torch.addcmul(inverse_depth, offsets, stride)).add_(0.002 * offsets.abs()))
    return median3(inverse_depth + (index - 2) * stride).clamp(min=0), cost, step


def estimate_inverse_depth(reference: StereoView, sources: Sequence[StereoView], nearest: float) -> Tensor:
    """[H, W] inverse depths no nearer than `nearest`; NaN where the images do not settle it."""
    factors = [1]
    while reference.grey.numel() / factors[0] ** 2 > SWEEP_PIXELS:
        factors.insert(0, factors[0] * 2)
    inverse_depth = None
    for factor in factors:
        view = reference.shrunk(factor)
        matcher = Matcher(view, [source.shrunk(factor) for source in sources])
        start = _sweep(matcher, nearest) if inverse_depth is None else resample(inverse_depth, view.camera.size)
        inverse_depth, cost, step = _refine(matcher, start, nearest)
    assert inverse_depth is not None
    is_sure = (cost < MAX_COST) & (step < MAX_UNCERTAINTY * inverse_depth) & matcher.variance.isfinite()
    return inverse_depth.where(is_sure, torch.nan)
