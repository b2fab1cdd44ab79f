"""What every enhancer takes and gives."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera

PROMPT = "remove degradation"


class View(NamedTuple):
    """A render to enhance, or a photograph to refer to. All but `rgb` may be unknown."""

    rgb: Tensor
    """[H, W, 3] from 0 to 1"""
    camera: Camera | None = None
    depth: Tensor | None = None
    """[H, W] as the Gaussians render it"""
    keep: Tensor | None = None
    """[H, W] bool: what is not a moving object"""
    render: Tensor | None = None
    """For a photograph, the Gaussians' picture from the same camera."""
    detail: Tensor | None = None
    """For a photograph that has been shrunk, the same with more pixels."""


class Enhancer(nn.Module):
    kind: ClassVar[str]
    uses_geometry: ClassVar[bool] = False
    """Whether it looks at more of a View than its colours."""
    reference_offsets: tuple[float, ...]
    """It takes one reference for each: the training frame nearest to the camera moved this many metres ahead."""
    settings: dict[str, Any]
    """The constructor's arguments, as JSON."""

    def forward(self, render: View, references: Sequence[View]) -> Tensor:
        """The enhanced image at the render's size, not yet clipped."""
        raise NotImplementedError

    def working_size(self, width: int, height: int) -> tuple[int, int]:
        return width, height

    def for_inference(self, device: torch.device, dtype: torch.dtype) -> "Enhancer":
        return self.eval().requires_grad_(False).to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def enhance(self, render: View, references: Sequence[View]) -> Tensor:
        enhanced = self(render, references)
        if next(self.parameters()).dtype == torch.float16 and not enhanced.isfinite().all():
            raise HgsError("The enhancer overflows in fp16. Set its precision to fp32.")
        return enhanced.clamp(0, 1)
