from pathlib import Path

from tyro.conf import Positional

from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.evaluation.config import ScoreConfig


def benchmark(
    dataset: Positional[Path],
    batch: BatchConfig,
    score: ScoreConfig,
    output: Path = Path("hgs-benchmark"),
    ablations: tuple[str, ...] = (),
    enhancer: str | None = None,
    all_tracks: bool = True,
    zip: bool = False,
) -> None:
    """Seed, train, render and score every scene, and print the tables by level, scene and Para-Lane track.

    Args:
        dataset: A scene, or a folder of scenes.
        output: The folder for the runs, their renders and results.json. Running again continues.
        ablations: Run each of these in place of the plain method: YAML files, or names from configs/ablations.
        enhancer: Use this enhancer, not the method's.
        all_tracks: Also fit Para-Lane's tracks 0→0, 0+1→2 and 0+2→1.
        zip: Also pack the renders as <scene>/<target's name>.png.
    """
    from hgs_nerfstudio.batch.benchmark import benchmark_dataset

    benchmark_dataset(dataset, output, batch, score, ablations, enhancer, all_tracks, zip)
