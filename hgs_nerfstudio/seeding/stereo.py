"""Multi-view stereo on any torch device: a smoothed plane sweep on small images, then refinement up a pyramid.

Everything is in inverse depth, where 0 is infinity. A hypothesis is a whole map, so matching windows slant with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import box_sum, median3, pad_edges, resample
from hgs_nerfstudio.scene.frame import Photo

LUMA = (0.299, 0.587, 0.114)
SWEEP_PIXELS = 50_000
PLANES = 64
WINDOW = 25
# The variance of image noise. Adding it keeps blank patches from correlating by chance.
NOISE = (1.0 / 255) ** 2
# Costs are 1 − correlation. One source can add no more than WORST, since it may be occluded.
WORST, UNSEEN, MAX_COST = 0.8, 0.7, 0.68
SMALL_STEP_PENALTY, JUMP_PENALTY = 0.06, 0.6
STEP_PIXELS = 0.7
# A depth is dropped if one step changes it by more than this share.
MAX_UNCERTAINTY = 0.6


class StereoView(NamedTuple):
    camera: Camera
    grey: Tensor
    """[H, W] centred on zero; NaN where masked, which spoils every window that touches it"""

    @staticmethod
    def of(camera: Camera, photo: Photo, device: torch.device) -> "StereoView":
        grey = images.to_tensor(photo.rgb, device) @ torch.tensor(LUMA, device=device) - 0.5
        if photo.keep is not None:
            grey[torch.from_numpy(~photo.keep)] = torch.nan
        return StereoView(camera, grey)

    def shrunk(self, factor: int) -> "StereoView":
        camera = self.camera.shrunk(factor)
        return StereoView(camera, resample(self.grey, camera.size))


class Matcher:
    """The photometric cost of inverse-depth maps for one reference frame."""

    def __init__(self, reference: StereoView, sources: Sequence[StereoView]) -> None:
        self.grey = pad_edges(reference.grey, 2)
        self.mean = box_sum(self.grey) / WINDOW
        self.variance = (box_sum(self.grey.square()) / WINDOW - self.mean.square()).clamp(min=0)
        self.gain = (self.variance + NOISE).rsqrt() / WINDOW**0.5
        rays = F.pad(reference.camera.rays(self.grey.device).permute(2, 0, 1), [2] * 4, mode="replicate")
        self.sources = []
        for camera, grey in sources:
            # A pixel lands at (at_infinity + inverse depth · shift), in grid_sample's coordinates from −1 to 1.
            to_grid = rays.new_tensor(camera.grid_matrix)
            shift = to_grid @ rays.new_tensor(reference.camera.position - camera.position)
            bordered = grey.clone()
            bordered[[0, -1]] = bordered[:, [0, -1]] = torch.nan
            self.sources.append((bordered, torch.einsum("ij,jhw->ihw", to_grid, rays), shift[:, None, None]))

    def costs(self, hypotheses: Tensor) -> Tensor:
        """[D, H, W] for maps of that shape, or for [D, 1, 1] planes."""
        # On the CPU, a few maps at a time stay in the cache.
        batch = 64 if hypotheses.is_cuda else max(2, 150_000 // self.grey.numel())
        return torch.cat([self._costs(maps) for maps in hypotheses.split(batch)])

    def _costs(self, maps: Tensor) -> Tensor:
        maps = (maps if maps.shape[-1] == 1 else F.pad(maps, [2] * 4, mode="replicate"))[:, None]
        total = maps.new_zeros(len(maps), *self.mean.shape)
        for grey, at_infinity, shift in self.sources:
            landed = torch.addcmul(at_infinity, maps, shift)
            grid = (landed[:, :2] / landed[:, 2:].clamp(min=1e-6)).permute(0, 2, 3, 1)
            warped = F.grid_sample(grey.expand(len(maps), 1, -1, -1), grid, padding_mode="border", align_corners=False)
            sums, products, squares = (box_sum(x[:, 0]) for x in (warped, warped * self.grey, warped * warped))
            spread = squares.addcmul_(sums, sums, value=-1 / WINDOW).add_(WINDOW * NOISE).rsqrt_()
            correlation = products.addcmul_(sums, self.mean, value=-1).mul_(spread).mul_(self.gain)
            total -= correlation.clamp_(min=1 - WORST).nan_to_num_(1 - UNSEEN)
        return total.div_(len(self.sources)).add_(1)

    def step(self, inverse_depth: Tensor) -> Tensor:
        """[H, W] the change in inverse depth that moves a pixel by STEP_PIXELS in the average source."""
        speed = torch.zeros_like(inverse_depth)
        for grey, at_infinity, shift in self.sources:
            landed = at_infinity[:, 2:-2, 2:-2] + inverse_depth * shift
            z = landed[2].clamp(min=0.3)
            velocity = (shift[:2] - landed[:2] / z * shift[2]) / z
            speed += torch.hypot(velocity[0] * grey.shape[1] / 2, velocity[1] * grey.shape[0] / 2)
        return STEP_PIXELS * len(self.sources) / speed.clamp(min=1e-9)


def _scanline_costs(costs: Tensor) -> Tensor:
    """Semi-global matching along the first axis of [L, M, D], in both directions."""
    paths = torch.stack([costs, costs.flip(0)], dim=1)
    for index in range(1, len(paths)):
        before = paths[index - 1] - paths[index - 1].amin(-1, keepdim=True)
        beside = F.pad(before, (1, 1), value=JUMP_PENALTY)
        beside = torch.minimum(beside[..., 2:], beside[..., :-2]).add_(SMALL_STEP_PENALTY)
        paths[index] += torch.minimum(before, beside).clamp_(max=JUMP_PENALTY)
    return paths[:, 0] + paths[:, 1].flip(0)


def lowest(costs: Tensor) -> tuple[Tensor, Tensor]:
    """The least of [D, H, W] costs, and its index refined by a parabola."""
    best, index = costs.min(0)
    inner = index.clamp(1, len(costs) - 2)[None]
    before, at, after = (costs.gather(0, inner + offset)[0] for offset in (-1, 0, 1))
    vertex = (before - after) / (2 * (before + after - 2 * at)).clamp(min=1e-6)
    return best, index + vertex.clamp(-0.5, 0.5) * (index == inner[0])


def _sweep(matcher: Matcher, nearest: float) -> Tensor:
    # Squaring packs the planes closer in the distance, where the longest baselines see.
    planes = torch.linspace(0, 1, PLANES, device=matcher.grey.device).square() / nearest
    costs = matcher.costs(planes[:, None, None]).permute(1, 2, 0)
    smoothed = _scanline_costs(costs) + _scanline_costs(costs.transpose(0, 1)).transpose(0, 1)
    return (lowest(smoothed.permute(2, 0, 1))[1] / (PLANES - 1)).square() / nearest


def _refine(matcher: Matcher, inverse_depth: Tensor, nearest: float) -> tuple[Tensor, Tensor, Tensor]:
    """A better map, its cost, and the step that was searched with."""
    height, width = inverse_depth.shape
    # Depth edges sit a few pixels out after a coarser level, so each pixel may take a neighbour's surface.
    padded = pad_edges(inverse_depth, 4)
    maps = torch.stack([padded[y : y + height, x : x + width] for y, x in ((4, 4), (0, 4), (8, 4), (4, 0), (4, 8))])
    costs = matcher.costs(maps)
    costs[0] -= 0.05
    inverse_depth = median3(maps.gather(0, costs.min(0).indices[None])[0])
    step = matcher.step(inverse_depth)
    stride, offsets = step.clamp(max=0.02 / nearest), torch.arange(-2, 3, device=step.device)[:, None, None]
    cost, index = lowest(matcher.costs(inverse_depth + offsets * stride) + 0.002 * offsets.abs())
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
