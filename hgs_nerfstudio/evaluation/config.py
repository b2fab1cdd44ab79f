"""How to score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class ScoreConfig:
    lpips: Literal["alex", "vgg", "none"] = "alex"
    """LPIPS's network, whose weights are downloaded once. none leaves out LPIPS and the challenge score."""
    protocol: Literal["standard", "euvs"] = "standard"
    """euvs computes SSIM and LPIPS as that benchmark's own code does."""
    every: int = 1
    """Score every n-th frame of each camera."""
    truth: Path | None = None
    """A folder with the targets' photographs, if the scene withholds them."""
