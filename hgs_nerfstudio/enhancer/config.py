"""The enhancer's options, and those of the refinement that feeds its views back into training."""

from dataclasses import dataclass
from typing import Literal

Precision = Literal["auto", "fp32", "bf16", "fp16"]


@dataclass
class EnhancerConfig:
    """The network that cleans renders."""

    model: str = "nvidia/difix_ref"
    """A Hugging Face id, a folder, compact (the small one that ships with hybrid-gs), or none."""
    precision: Precision = "auto"
    """auto is bf16 where the device computes in it natively, and fp32 elsewhere."""

    @property
    def is_off(self) -> bool:
        return self.model.lower() == "none"


@dataclass
class RefinementConfig:
    """Pseudo views: enhanced renders, ever nearer the targets, that join the training frames."""

    rounds: int = 3
    """Round k of K renders poses k / K of the way from the nearest training camera to each target. 0 turns it off."""
    start: float = 0.6
    """The part of the run that is over when the first round comes."""
    share: float = 0.3
    """The share of steps, from then on, that train on a pseudo view."""
    weight: float = 0.5
    """The weight of a pseudo view's loss against a photograph's."""
    ssim_share: float = 0.7
    """The share of SSIM, against L1, in a pseudo view's loss."""
    min_confidence: float = 0.1
    """A pixel of a pseudo view teaches nothing if the recording saw it less well than this."""
    max_views: int = 64
    """The most views that a round adds. Where there are more targets, it takes an even spread."""
