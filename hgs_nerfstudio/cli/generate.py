from pathlib import Path

from hgs_nerfstudio.synthetic.config import CaptureConfig


def generate(output: Path, street: CaptureConfig, count: int = 1) -> None:
    """Generate streets with traffic and exact poses, as output/scene_<seed>. Those already there are kept.

    Args:
        output: The folder to write scenes into.
        count: How many, with seeds counting up from --seed. They bend left and right in turn.
    """
    from dataclasses import replace

    from hgs_nerfstudio.synthetic.capture import ensure_capture

    for index in range(count):
        config = replace(street, seed=street.seed + index, curve=street.curve * (-1) ** index)
        ensure_capture(config, output / f"scene_{config.seed}")
