"""A packed street's size, its likeness to its run, and the time from a new process to its first frame."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

from benchmarks.stages import median_seconds
from hgs_nerfstudio.run import Run

FIRST_FRAME = "import sys; from hgs_nerfstudio import Run; run = Run(sys.argv[1]); run.render(run.frames()[0].camera)"


def _process_seconds(program: str, *arguments: object, repeats: int) -> float:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return median_seconds(lambda _: subprocess.run(command, capture_output=True, check=True), repeats)


def main(load_config: Path, every: int = 8, repeats: int = 5) -> None:
    """Pack a run that has targets, compare every so many of them, and time whole processes."""
    with tempfile.TemporaryDirectory() as folder:
        run, path = Run(load_config), Path(folder, "street.hgs")
        run.pack(path)
        print(f"size: {path.stat().st_size / 1e6:.1f} MB; the checkpoint's: {run.file.stat().st_size / 1e6:.0f} MB")
        packed, cameras = Run(path), [frame.camera for frame in run.frames()[::every]]
        errors = [np.abs(run.render(camera).rgb - packed.render(camera).rgb).mean() for camera in cameras]
        print(f"mean difference of enhanced renders: {255 * np.mean(errors):.2f} grey levels")
        bare = _process_seconds("import torch", repeats=repeats)
        print(f"import torch: {bare:.2f} s")
        for name, source in (("pack", path), ("run", load_config)):
            seconds = _process_seconds(FIRST_FRAME, source, repeats=repeats)
            print(f"first enhanced frame of the {name}: {seconds:.2f} s, {seconds / bare:.2f}× as long")


if __name__ == "__main__":
    tyro.cli(main)
