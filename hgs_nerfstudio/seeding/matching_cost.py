"""How well a map of inverse depths explains a frame by its neighbours. Matching windows slant with the map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import box_sum, pad_edges, resample
from hgs_nerfstudio.kernels.simd import WIDTH
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.seeding.stereo_kernels import MARGIN, SIDE, subtract_correlations

LUMA = (0.299, 0.587, 0.114)
WINDOW = SIDE**2
# The variance of image noise. Adding it keeps blank patches from correlating by chance.
NOISE = (1.0 / 255) ** 2
# Costs are 1 − correlation. One source can add no more than WORST, since it may be occluded.
WORST, UNSEEN = 0.8, 0.7
STEP_PIXELS = 0.7
# The step changes slowly across a picture, so it is found at one pixel in so many.
STEP_SPACING = 4
MAPS_AT_ONCE = 64
# From pixel coordinates to those in which centres lie at whole numbers.
TO_WHOLE_CENTRES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])


class StereoView(NamedTuple):
    camera: Camera
    grey: Tensor
    """[H, W] centred on zero; NaN where masked, which spoils every window that touches it"""

    @staticmethod
    def of(camera: Camera, photo: Photo, device: torch.device) -> "StereoView":
        grey = images.to_tensor(photo.rgb, device) @ torch.tensor(LUMA, device=device) - 0.5
        if photo.keep is not None:
            grey.masked_fill_(torch.from_numpy(~photo.keep).to(device), torch.nan)
        return StereoView(camera, grey)

    def shrunk(self, factor: int) -> "StereoView":
        camera = self.camera.shrunk(factor)
        return StereoView(camera, resample(self.grey, camera.size))


class Source(NamedTuple):
    grey: Tensor
    """With a border of NaN."""
    way: Tensor
    """[3, 4] from a reference pixel's x, y, 1 and inverse depth to its homogeneous place here"""

    @staticmethod
    def of(view: StereoView, reference: Camera) -> "Source":
        camera, bordered = view.camera, view.grey.clone(memory_format=torch.contiguous_format)
        bordered[[0, -1]] = bordered[:, [0, -1]] = torch.nan
        rays = reference.rotation @ np.linalg.inv(TO_WHOLE_CENTRES @ reference.matrix)
        way = TO_WHOLE_CENTRES @ camera.matrix @ camera.rotation.T @ np.c_[rays, reference.position - camera.position]
        return Source(bordered, bordered.new_tensor(way))

    def landed(self, x: Tensor, y: Tensor, inverse_depth: Tensor) -> list[Tensor]:
        return [torch.addcmul(a * x + (b * y + c)[:, None], inverse_depth, d) for a, b, c, d in self.way]


class Matcher:
    def __init__(self, reference: StereoView, sources: Sequence[StereoView]) -> None:
        self.grey = pad_edges(reference.grey, MARGIN).contiguous()
        self.mean = box_sum(self.grey) / WINDOW
        self.variance = (box_sum(self.grey.square()) / WINDOW - self.mean.square()).clamp(min=0)
        self.gain = (self.variance + NOISE).rsqrt() / WINDOW**0.5
        self.sources = [Source.of(view, reference.camera) for view in sources]

    def costs(self, hypotheses: Tensor) -> Tensor:
        """[D, H, W] for maps of that shape, or for [D, 1, 1] planes."""
        maps = F.pad(hypotheses.expand(-1, *self.mean.shape), [MARGIN] * 4, mode="replicate")
        if maps.is_cuda or min(min(grey.shape) for grey in (self.mean, *(own.grey for own in self.sources))) < WIDTH:
            return torch.cat([self.costs_in_torch(some) for some in maps.split(MAPS_AT_ONCE)])
        costs, limits = torch.ones(len(maps), *self.mean.shape), (NOISE, WORST, UNSEEN, 1 / len(self.sources))
        for source in self.sources:
            tables = (values.contiguous().numpy() for values in (self.grey, self.mean, self.gain, *source, maps))
            subtract_correlations(*tables, limits, costs.numpy())
        return costs

    def costs_in_torch(self, maps: Tensor) -> Tensor:
        """For maps that are padded by MARGIN."""
        total = maps.new_zeros(len(maps), *self.mean.shape)
        y, x = (torch.arange(-MARGIN, n + MARGIN, device=maps.device).clamp(0, n - 1) for n in self.mean.shape)
        for source in self.sources:
            (across, down, depth), (height, width) = source.landed(x, y, maps), source.grey.shape
            places = torch.stack([across * (2 / (width - 1)), down * (2 / (height - 1))], dim=-1)
            grid, planes = places / depth.clamp(min=1e-6)[..., None] - 1, source.grey.expand(len(maps), 1, -1, -1)
            warped = F.grid_sample(planes, grid, padding_mode="border", align_corners=True)[:, 0]
            sums, products, squares = map(box_sum, (warped, warped * self.grey, warped * warped))
            spread = squares.addcmul_(sums, sums, value=-1 / WINDOW).add_(WINDOW * NOISE).rsqrt_()
            correlation = products.addcmul_(sums, self.mean, value=-1).mul_(spread).mul_(self.gain)
            total -= correlation.clamp_(min=1 - WORST).nan_to_num_(1 - UNSEEN)
        return total.div_(len(self.sources)).add_(1)

    def step(self, inverse_depth: Tensor) -> Tensor:
        """[H, W] the change in inverse depth that moves a pixel by STEP_PIXELS in the average source."""
        height, width = inverse_depth.shape
        coarse = resample(inverse_depth, (-(-width // STEP_SPACING), -(-height // STEP_SPACING)))
        sides = zip(inverse_depth.shape, coarse.shape, strict=True)
        y, x = ((torch.arange(few, device=coarse.device) + 0.5) * (many / few) - 0.5 for many, few in sides)
        speed = torch.zeros_like(coarse)
        for source in self.sources:
            (across, down, depth), shift = source.landed(x, y, coarse), source.way[:, 3]
            depth = depth.clamp(min=0.3)
            speed += torch.hypot(shift[0] - across / depth * shift[2], shift[1] - down / depth * shift[2]) / depth
        return STEP_PIXELS * len(self.sources) / resample(speed, (width, height)).clamp(min=1e-9)
