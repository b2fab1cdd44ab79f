"""The enhancer's options, and those of the refinement that feeds its views back into training."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Precision = Literal["auto", "fp32", "bf16", "fp16"]


@dataclass
class EnhancerConfig:
    """The network that cleans renders."""

    model: str = "nvidia/difix_ref"
    """A Hugging Face id, a folder, compact (the small one that ships with hybrid-gs), or none."""
    precision: Precision = "auto"
    """auto is bf16 where the device computes in it natively; else fp16 on a GPU, and fp32 on a CPU."""

    @property
    def is_off(self) -> bool:
        return self.model.lower() == "none"


class Rounds(NamedTuple):
    total: int
    start: float
    ssim_share: float


# By the enhancer's kind. Splats that learn from a compact one gain nothing once they are enhanced.
USUAL_ROUNDS = {"difix": Rounds(3, 0.6, 0.7), "compact": Rounds(0, 0.7, 0.2)}


@dataclass
class RefinementConfig:
    """Pseudo views: enhanced renders, ever nearer the targets, that join the training frames."""

    rounds: int | None = None
    """Round k of K renders poses k / K of the way from the nearest training camera to each target. 0 turns it off.
    By default 3 with Difix, and 0 with a compact enhancer."""
    start: float | None = None
    """The part of the run that is over when the first round comes. By default 0.6, or 0.7 with a compact enhancer."""
    share: float = 0.3
    """The share of steps, from then on, that train on a pseudo view."""
    weight: float = 0.5
    """The weight of a pseudo view's loss against a photograph's."""
    ssim_share: float | None = None
    """The share of SSIM, against L1, in a pseudo view's loss. By default 0.7 with Difix, and 0.2 with a compact one."""
    min_confidence: float = 0.1
    """A pixel of a pseudo view teaches nothing if the recording saw it less well than this."""
    max_views: int = 64
    """The most views that a round adds. Where there are more targets, it takes an even spread."""

    def rounds_for(self, enhancer_kind: str) -> Rounds:
        chosen = self.rounds, self.start, self.ssim_share
        pairs = zip(chosen, USUAL_ROUNDS[enhancer_kind], strict=True)
        return Rounds._make(usual if value is None else value for value, usual in pairs)
