"""The compact enhancer: real pixels are sharper than any splat, so it warps training frames in and blends them.

One small network chooses among the references, pixel by pixel. A U-Net then decides how much of the result to trust,
and adds a correction of its own. It starts as the identity.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hgs_nerfstudio.enhancer.evidence import EVIDENCE, SIZES, evidence_of
from hgs_nerfstudio.enhancer.evidence_kernel import GAIN
from hgs_nerfstudio.enhancer.interface import Enhancer, View

STRIDE = 8
# The share of its change that is applied. A new street lines up less well than the pairs that it learnt from.
STRENGTH = 0.7
# Frames behind the camera see what is beside it, and one ahead sees the distance in more detail.
REFERENCE_OFFSETS = (0.0, -3.0, -8.0, -16.0, 4.0)
# References are chosen in blocks of this side.
BLOCK = 4


def _convolutions(*widths: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index in range(len(widths) - 1):
        convolution = nn.Conv2d(widths[index], widths[index + 1], 3, stride if index == 0 else 1, 1)
        nn.init.kaiming_normal_(convolution.weight, 0.6)
        layers += [convolution, nn.LeakyReLU(0.1, inplace=True)]
    return nn.Sequential(*layers)


class Compact(Enhancer):
    kind = "compact"
    uses_geometry = True

    def __init__(self, widths: Sequence[int] = (48, 80, 128), offsets: Sequence[float] = REFERENCE_OFFSETS) -> None:
        super().__init__()
        self.settings = {"widths": list(widths), "offsets": list(offsets)}
        self.reference_offsets = tuple(offsets)
        fine, middle, coarse = widths
        self.choose = nn.Sequential(_convolutions(EVIDENCE + SIZES, 16, 16), nn.Conv2d(16, 1, 1))
        self.down1 = _convolutions(4 * (3 + EVIDENCE + 3), fine, fine)
        self.down2 = _convolutions(fine, middle, middle, stride=2)
        self.down3 = _convolutions(middle, coarse, coarse, middle, stride=2)
        self.up2 = _convolutions(middle, middle, fine)
        self.up1 = _convolutions(fine, fine, fine)
        self.head = nn.Conv2d(fine, 4 * 6, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def enhance(self, render: View, references: Sequence[View]) -> Tensor:
        return render.rgb.lerp(super().enhance(render, references), STRENGTH)

    def _cast(self, planes: Tensor) -> Tensor:
        return planes.to(self.head.weight.dtype, memory_format=torch.channels_last)

    def _fused(self, evidence: Tensor) -> Tensor:
        """The references' evidence in the shares chosen, then their plain mean residual."""
        is_seen = evidence[:, EVIDENCE - 1 : EVIDENCE]
        # Rows are summed first, which vectorises.
        blocks = F.avg_pool2d(evidence.unflatten(2, (-1, BLOCK)).sum(3), (1, BLOCK)) / BLOCK
        logits = 3 * self.choose(self._cast(blocks)).float()
        shares = (
            F.interpolate(logits, scale_factor=BLOCK, mode="bilinear").add(is_seen, alpha=50).contiguous().softmax(0)
        )
        chosen = shares[0] * evidence[0, :EVIDENCE]
        for share, own in zip(shares[1:], evidence[1:], strict=True):
            chosen.addcmul_(share, own[:EVIDENCE])
        return torch.cat([chosen, evidence[:, 3:6].sum(0) / is_seen.sum(0).clamp(min=1)])

    def forward(self, render: View, references: Sequence[View]) -> Tensor:
        height, width = render.rgb.shape[:2]
        image, padding = render.rgb.permute(2, 0, 1).contiguous(), (0, -width % STRIDE, 0, -height % STRIDE)
        padded = F.pad(image, padding, mode="replicate")
        if references and render.depth is not None:
            fused = self._fused(evidence_of(render, references, padding))
        else:
            fused = padded.new_zeros(EVIDENCE + 3, *padded.shape[1:])
        fine = self.down1(self._cast(F.pixel_unshuffle(torch.cat([4 * (padded - 0.5), fused])[None], 2)))
        middle = self.down2(fine)
        middle = self.up2(middle + F.interpolate(self.down3(middle), scale_factor=2))
        out = (
            F.pixel_shuffle(self.head(self.up1(fine + F.interpolate(middle, scale_factor=2))), 2)[0]
            .float()
            .contiguous()
        )
        change = out[0] * fused[:3] + out[1] * fused[3:6] + out[2] * fused[EVIDENCE:] + 0.5 * out[3:]
        return (padded + change / GAIN)[:, :height, :width].permute(1, 2, 0)
