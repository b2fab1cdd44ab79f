"""A long street's Gaussians lie in blocks, so that a camera reads all of the near ones and a few of the rest.

Within a block they are in an order of chance that favours the large, so any first rows are a fair sample. Those of a
sample that are too small to be seen by themselves are enlarged to stand for the others. In metres.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.splats.start import Part

SIDE = 24.0
# A sample has a grain: the least size that it draws. The first is the whole block.
GRAINS = torch.cat([torch.zeros(1), 0.005 * 2 ** (torch.arange(23) / 2)])
# Blocks this near are drawn whole. Beyond, the grain grows by this many of the recording's pixels for each metre.
WHOLE_WITHIN, GRAIN_PIXELS = 60.0, 0.6


def _sizes(scales: Tensor) -> Tensor:
    """Across each Gaussian's broadest face."""
    return ((scales.sum(1) - scales.amin(1)) / 2).exp()


class Blocks(NamedTuple):
    centres: Tensor
    """[B, 2]"""
    counts: Tensor
    """[B, len(GRAINS)] the rows in each sample. A block's rows follow the last one's."""

    @staticmethod
    def sorting(gaussians: Gaussians, parts: Tensor) -> tuple["Blocks", Tensor]:
        """With the order in which it needs their rows. The sky is one block."""
        cells = (gaussians.means[:, :2] / SIDE).floor().where((parts != Part.SKY)[:, None], 0).numpy()
        corners, blocks = np.unique(cells @ [1, 1j], return_inverse=True)
        chances = torch.from_numpy(np.random.default_rng(0).random(len(parts), np.float32))
        coarsest = torch.bucketize(_sizes(gaussians.scales) / chances.sqrt(), GRAINS, right=True).numpy() - 1
        counts = np.zeros((len(corners), len(GRAINS)), np.int64)
        np.add.at(counts, (blocks, coarsest), 1)
        centres = torch.from_numpy(SIDE * (np.c_[corners.real, corners.imag] + 0.5)).float()
        samples = torch.from_numpy(counts).flip(1).cumsum(1).flip(1)
        return Blocks(centres, samples), torch.from_numpy(np.lexsort((-coarsest, blocks)))

    @staticmethod
    def joined(several: Sequence["Blocks"]) -> "Blocks":
        return Blocks(*map(torch.cat, zip(*several, strict=True)))

    def seen_from(
        self, place: Sequence[float], focal_length: float, gaussians: Gaussians, parts: Tensor
    ) -> tuple[Gaussians, Tensor]:
        """Those to draw from about this x and y, with their parts."""
        distances = (self.centres - torch.tensor(place)).norm(dim=1) - SIDE / 2**0.5
        grains = (distances - WHOLE_WITHIN).clamp(min=0) * GRAIN_PIXELS / focal_length
        samples = torch.bucketize(grains, GRAINS, right=True) - 1
        counts, totals = self.counts.gather(1, samples[:, None])[:, 0], self.counts[:, 0]
        skipped = (totals - counts).cumsum(0) - (totals - counts)
        rows = (torch.arange(int(counts.sum())) + skipped.repeat_interleave(counts)).to(parts.device)
        sample = Gaussians(*(values.detach().index_select(0, rows) for values in gaussians))
        enlargements = GRAINS[samples].repeat_interleave(counts).to(parts.device) / _sizes(sample.scales)
        return sample._replace(scales=sample.scales + enlargements.clamp(min=1).log()[:, None]), parts[rows]
