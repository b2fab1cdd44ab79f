"""What every enhancer takes and gives."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera


class View(NamedTuple):
    rgb: Tensor
    """[H, W, 3] from 0 to 1"""
    camera: Camera | None = None
    depth: Tensor | None = None
    """[H, W] as the Gaussians render it"""
    keep: Tensor | None = None
    """[H, W] bool: what is not a moving object"""


class Enhancer(Protocol):
    reference_count: int
    """How many training frames it looks at, nearest first."""
    uses_geometry: bool
    """Whether its views should come with cameras and depths."""

    def enhance(self, render: View, references: Sequence[View]) -> Tensor:
        """A cleaner image of the render's size."""
