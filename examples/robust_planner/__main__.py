"""python -m examples.robust_planner --output FOLDER"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import tyro

from examples.robust_planner.drives import RIGS, Samples, held_out_samples, training_samples
from examples.robust_planner.planner import RECIPES, trial

# The seeds of the test's streets start here, so that none is a training one.
FIRST_HELD_OUT = 1000


def _tables(errors: dict[str, np.ndarray]) -> str:
    """From [seeds, rigs, horizons] for each recipe."""
    lines = ["| L2 in metres | Seen rig: 1, 2, 3 s | Mean | Unseen rigs: 1, 2, 3 s | Mean |", "|---" * 5 + "|"]
    for name, own in errors.items():
        cells = [name]
        for part in (own[:, 0], own[:, 1:].mean(1)):
            cells += [", ".join(f"{x:.2f}" for x in part.mean(0)), f"{part.mean():.2f} ± {part.mean(1).std():.2f}"]
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", f"| Mean L2 | {' | '.join(RIGS)} |", "|---" * (len(RIGS) + 1) + "|"]
    lines += [f"| {name} | {' | '.join(f'{x:.2f}' for x in own.mean((0, 2)))} |" for name, own in errors.items()]
    return "\n".join(lines)


def main(
    output: Path,
    streets: int = 10,
    test_streets: int = 12,
    frames: int = 36,
    views: int = 3,
    fitting_steps: int = 200,
    planner_steps: int = 800,
    seeds: int = 3,
) -> None:
    """Train a planner with and without re-rendered views, and test it on other streets from other rigs.

    Args:
        output: The folder for the training streets and their runs.
        streets: The drives that train.
        test_streets: The drives that test, of which every third frame counts.
        frames: In each drive.
        views: Renders of each training frame.
        fitting_steps: Of hybrid-gs-lite on each training drive.
        planner_steps: Of each planner.
        seeds: Planners for each way of training.
    """
    # Each worker has a core to itself.
    os.environ.update(OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="1")
    with ProcessPoolExecutor(min(streets, os.cpu_count() or 1), multiprocessing.get_context("spawn")) as pool:
        fit = partial(training_samples, frames=frames, views=views, steps=fitting_steps, folder=output)
        taught = Samples.joined(list(pool.map(fit, range(streets))))
        draw = partial(held_out_samples, frames=frames, every=3)
        held_out = Samples.joined(list(pool.map(draw, range(FIRST_HELD_OUT, FIRST_HELD_OUT + test_streets))))
        jobs = {
            name: [pool.submit(trial, taught, held_out, recipe, seed, planner_steps) for seed in range(seeds)]
            for name, recipe in RECIPES.items()
        }
        print(_tables({name: np.stack([job.result() for job in own]) for name, own in jobs.items()}))


if __name__ == "__main__":
    tyro.cli(main)
