"""Whether a run's confidence ranks its errors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from scipy.stats import spearmanr

from hgs_nerfstudio.run import Run

BLOCK = 16


def _block_means(plane: np.ndarray) -> np.ndarray:
    rows, columns = (side // BLOCK for side in plane.shape)
    return plane[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK).mean((1, 3)).ravel()


def main(load_config: Path, every: int = 4, truth: Path | None = None) -> None:
    """Give the rank correlation of confidence with the targets' mean absolute error, over 16-pixel blocks.

    Args:
        load_config: A run.
        every: Take every so many targets. Blocks that show masked traffic are left out.
        truth: A folder of photographs that the scene withholds.
    """
    run, blocks = Run(load_config), []
    for frame in run.frames()[::every]:
        photo, view = (frame if truth is None else replace(frame, path=truth / frame.name)).load(), run.render(frame)
        errors = [np.abs(rgb - photo.rgb / 255).mean(-1) for rgb in (view.rgb_raw, view.rgb)]
        means = np.stack([_block_means(plane) for plane in (view.confidence, *errors)])
        blocks.append(means if photo.keep is None else means[:, _block_means(photo.keep) == 1])
    confidence, *errors = np.hstack(blocks)
    for name, error in zip(("splats", "enhanced"), errors, strict=True):
        print(f"{name}: {spearmanr(confidence, error).statistic:.2f}")


if __name__ == "__main__":
    tyro.cli(main)
