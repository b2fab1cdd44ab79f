"""Time each stage beside its baseline, on this machine's device, with peak memory."""

import contextlib
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import tyro

from benchmarks import stages
from benchmarks.memory import gigabytes
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.synthetic.capture import ensure_capture
from hgs_nerfstudio.synthetic.config import CaptureConfig

Stage = Callable[[stages.Bench], stages.Timing]
CPU_STAGES: dict[str, Stage] = {
    "step-small": partial(stages.training_step, width=480, count=20_000, repeats=60),
    "step-large": partial(stages.training_step, width=960, count=500_000, repeats=15),
    "render": partial(stages.rendering, width=960, count=200_000, repeats=15),
    "to-quality": partial(stages.time_to_quality, width=480, method="hybrid-gs-lite", steps=500, baseline_steps=3000),
    "difix": partial(stages.difix, width=512, height=288, precision="auto", repeats=1),
    "difix-fp32": partial(stages.difix, width=512, height=288, precision="fp32", repeats=1),
    "help": partial(stages.help_text, repeats=3),
    "seed": partial(stages.seeding, width=480, lite=True),
}
GPU_STAGES: dict[str, Stage] = {
    "step-large": partial(stages.training_step, width=1920, count=3_000_000, repeats=60),
    "render": partial(stages.rendering, width=1920, count=3_000_000, repeats=60),
    "to-quality": partial(stages.time_to_quality, width=1920, method="hybrid-gs", steps=10_000, baseline_steps=30_000),
    "difix": partial(stages.difix, width=1280, height=720, precision="auto", repeats=5),
    "seed": partial(stages.seeding, width=1920, lite=False),
}
NEED_A_RASTERIZER = ("step-small", "step-large", "render", "to-quality")


def _measured(stage: Stage, bench: stages.Bench) -> tuple[float, str]:
    with contextlib.redirect_stdout(sys.stderr):
        seconds, note = stage(bench)
    peak = max(gigabytes(resource.getrusage(who)) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    memory = f"{peak:.1f} GB"
    if torch.cuda.is_available():
        memory += f" + {torch.cuda.max_memory_allocated() / 2**30:.1f} GB on the GPU"
    return seconds, ", ".join(filter(None, (f"{seconds:.4g} s", memory, note)))


def _isolated(stage: Stage, scene: Path, rasterizer: Path | None, is_baseline: bool) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, stage, stages.Bench(scene, Path(folder), rasterizer, is_baseline)).result()


def main(scene: Path | None = None, rasterizer: Path | None = None, only: tuple[str, ...] = ()) -> None:
    """Time each stage beside its baseline.

    Args:
        scene: Any scene with photographed targets. By default a generated street.
        rasterizer: Splatfacto cannot run on a CPU unaided. For its figures there, give a Python file whose function
            `rasterization` stands in for gsplat's.
        only: The stages to run. By default all.
    """
    has_gpu = torch.cuda.is_available()
    if scene is None:
        street = CaptureConfig(frames=200, width=1920, height=1080) if has_gpu else CaptureConfig(width=960, height=540)
        scene = storage.cache_folder() / f"benchmark-street-{street.width}"
        ensure_capture(street, scene)
    print("| Stage | Ours | Baseline | Speed-up |\n|---|---|---|---|")
    for name, stage in (GPU_STAGES if has_gpu else CPU_STAGES).items():
        if only and name not in only:
            continue
        seconds, ours = _isolated(stage, scene, rasterizer, False)
        theirs = "none | "
        if name != "seed" and (has_gpu or rasterizer or name not in NEED_A_RASTERIZER):
            baseline_seconds, baseline = _isolated(stage, scene, rasterizer, True)
            theirs = f"{baseline} | {baseline_seconds / seconds:.2f}×"
        print(f"| {name} | {ours} | {theirs} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
