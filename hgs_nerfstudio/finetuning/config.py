"""Fine-tuning's options. The defaults are the paper's."""

from dataclasses import dataclass
from typing import Literal

from hgs_nerfstudio.enhancer.config import Precision


@dataclass
class FinetuneConfig:
    model: str = "nvidia/difix_ref"
    """What to start from: a Hugging Face id, a folder, compact, or new for an untrained compact network."""
    steps: int = 40_000
    learning_rate: float = 2e-5
    optimizer: Literal["adamw", "soap"] = "adamw"
    """soap needs far fewer steps for a small network, and too much memory for Difix."""
    schedule: Literal["constant", "cosine"] = "constant"
    batch_size: int = 1
    """Pairs a step in each process, taken one after another."""
    size: tuple[int, int] = (720, 1280)
    """The most that Difix works at, in training and after it: the short side, then the long one."""
    crop: int = 0
    """Train on random squares of this side. 0 takes whole frames."""
    reference_dropout: float = 0.0
    """The share of pairs shown with fewer references, or none."""
    max_contrast: float = 1.0
    """Stretch each pair's colours by a random factor up to this, as a harsher light or camera would."""
    mse_weight: float = 1.0
    ssim_weight: float = 1.0
    lpips_weight: float = 1.0
    lpips: Literal["alex", "vgg"] = "vgg"
    masked: bool = True
    """Leave moving objects out of the loss."""
    precision: Precision = "auto"
    """Of the arithmetic. The weights stay in fp32."""
    gradient_checkpointing: bool = True
    """Recompute Difix's activations instead of storing them."""
    lora_rank: int = 0
    """Train adapters of this rank in place of Difix's whole UNet, to save memory."""
    validate_every: int = 1000
    validation_pairs: int = 32
    save_every: int = 500
    seed: int = 0
