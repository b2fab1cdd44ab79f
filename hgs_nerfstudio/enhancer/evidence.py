"""What each reference says of a render, once it is warped into it."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.enhancer.evidence_kernel import GAIN, TAPS, weigh_reference
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.warping import Warped, warp_views
from hgs_nerfstudio.kernels.simd import WIDTH

# Of a reference: its photograph less the render, its photograph less its own render, three planes of geometry, and
# where it sees the render at all. Two more planes hold the sizes of those differences.
EVIDENCE, SIZES = 10, 2

Padding = tuple[int, int, int, int]


def _planes(image: Tensor, warped: Warped) -> Tensor:
    photograph, its_render = warped.colours[:3], warped.colours[3:]
    differences = GAIN * (photograph - image), GAIN * (photograph - its_render)
    geometry = (4 * warped.mismatch).tanh(), warped.zoom.clamp(-2, 2), 3 * warped.angle.clamp(max=1)
    sizes = (own.abs().mean(0, keepdim=True) for own in differences)
    return torch.cat([*differences, *geometry, torch.ones_like(warped.zoom), *sizes]) * warped.is_seen


def evidence_in_torch(render: View, references: Sequence[View], padding: Padding) -> Tensor:
    image = render.rgb.permute(2, 0, 1)
    evidence = torch.stack([_planes(image, warped) for warped in warp_views(render, list(references))])
    return F.pad(evidence, padding, mode="replicate")


def _tables(render: View, reference: View) -> list[np.ndarray]:
    here, there = render.camera, reference.camera
    assert here is not None and there is not None and reference.depth is not None and reference.render is not None
    nearness = 1 / reference.depth if reference.keep is None else reference.keep / reference.depth
    detail = torch.empty(0, 0, 3) if reference.detail is None else reference.detail
    to_shares = np.diag([1 / there.width, 1 / there.height, 1]) @ there.matrix @ there.rotation.T @ here.rotation
    way = np.vstack([to_shares, (here.position - there.position) @ here.rotation, [there.fx / here.fx] * 3])
    pictures = reference.rgb, reference.render, detail, nearness
    return [*(own.contiguous().numpy() for own in pictures), way.astype(np.float32)]


@torch.no_grad()
def evidence_of(render: View, references: Sequence[View], padding: Padding) -> Tensor:
    """[K, EVIDENCE + SIZES, H, W], with its edges repeated by `padding`."""
    assert render.camera is not None and render.depth is not None
    if render.rgb.is_cuda or render.camera.width < WIDTH or min(own.rgb.shape[1] for own in references) < TAPS:
        return evidence_in_torch(render, references, padding)
    rays = render.camera.at(np.eye(4)).rays().permute(2, 0, 1)[:2]
    planes = F.pad(torch.cat([render.rgb.permute(2, 0, 1), render.depth[None], rays]), padding, mode="replicate")
    # NumPy asks for huge pages, and so faults less than torch.
    evidence = np.empty((len(references), EVIDENCE + SIZES, *planes.shape[1:]), np.float32)
    for reference, own in zip(references, evidence, strict=True):
        weigh_reference(planes.contiguous().numpy(), *_tables(render, reference), own)
    return torch.from_numpy(evidence)
