"""What to mask, and with which models."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MaskConfig:
    prompts: tuple[str, ...] = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
    """What can move."""
    sky_prompts: tuple[str, ...] = ("sky",)
    """What is infinitely far. Give none, and training finds the sky by its look."""
    detector: str = "IDEA-Research/grounding-dino-tiny"
    """Grounding DINO: a Hugging Face id or a folder."""
    segmenter: str = "facebook/sam2.1-hiera-large"
    """SAM 2: a Hugging Face id or a folder. facebook/sam2.1-hiera-tiny is much quicker on a CPU."""
    parked: bool = False
    """Mask what the prompts find even where it stands still, as for drives on different days."""
    box_threshold: float = 0.4
    """The least score of a detection."""
