from pathlib import Path

from hgs_nerfstudio.batch.config import BatchConfig


def curate(data: Path, output: Path, batch: BatchConfig, validation_share: float = 0.1, every: int = 1) -> None:
    """Fit a folder of scenes, and pair renders of what each fit never saw with the real frames.

    Args:
        data: A scene, or a folder of scenes.
        output: The folder for the fits, their pairs and pairs.json. Running again continues.
        validation_share: The share of scenes kept for validation.
        every: Pair every n-th target.
    """
    from hgs_nerfstudio.batch.curation import curate_dataset

    curate_dataset(data, output, batch, validation_share, every)
