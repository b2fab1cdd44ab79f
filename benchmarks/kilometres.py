"""A long generated drive beside the 200 m in its middle, trained by themselves."""

from pathlib import Path

import numpy as np
import tyro

from benchmarks.closed_loop import warping_errors
from benchmarks.processes import cost_of
from benchmarks.stages import median_seconds
from examples.keep_lane import drive
from hgs_nerfstudio import Run
from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.stretches.cutting import Road
from hgs_nerfstudio.synthetic.capture import STEP, ensure_capture
from hgs_nerfstudio.synthetic.config import CaptureConfig

SHORT_METRES, STRETCH_METRES = 200, 180
# A seam passes through the view during so many frames before its stretch begins, and so many after.
BEFORE_A_SEAM, AFTER_A_SEAM = 16, 4


def _score(run: Run, frames: list[Frame]) -> float:
    chosen = [(frame, {"group": "targets"}) for frame in frames]
    rows = scoring.score_frames(chosen, scoring.run_pictures(run, enhance=True), ScoreConfig("vgg"))
    return scoring.summarise(rows)["targets"]["full"]["score_vgg"]


def _warping_error(run: Run, frames: list[Frame]) -> float:
    video = [images.to_bytes(run.render(frame, enhance=False).rgb) for frame in frames]
    return warping_errors([frame.load().rgb for frame in frames], {"splats": video})["splats"]


def _milliseconds(run: Run, frames: list[Frame], enhance: bool) -> float:
    return 1000 * median_seconds(lambda index: run.render(frames[index], enhance), len(frames) - 1)


def main(folder: Path, metres: int = 2000, width: int = 480, steps: int | None = None, driving: bool = True) -> None:
    """Both are scored from the next lane, on those 200 m.

    Args:
        folder: For the scene and the runs.
        metres: The long drive's length.
        width: Of its frames.
        steps: For every 200 m, in place of the method's own.
        driving: Also drive the long one in the simulator.
    """
    folder, count, short_count = folder.resolve(), round(metres / STEP), round(SHORT_METRES / STEP)
    capture = CaptureConfig(
        routes=("left", "middle"), frames=count, width=width, height=width * 9 // 16, curve=0.1 / metres
    )
    ensure_capture(capture, folder / "scene")
    scene, middle = read_scene(folder / "scene"), slice((count - short_count) // 2, (count + short_count) // 2)
    runs = {}
    for name, train, fit_metres in (
        ("short", scene.train[middle], SHORT_METRES),
        ("long", scene.train, STRETCH_METRES),
    ):
        given = ["--data", "../scene", "--vis", "tensorboard", "--timestamp", "run"]
        if steps:
            given += ["--max-num-iterations", str(steps * fit_metres // SHORT_METRES)]
        reading = ["street-data", "--train", *(frame.name for frame in train)] if name == "short" else []
        print(f"training the {name} drive:", cost_of(["ns-train", "hybrid-gs-lite", *given, *reading], folder / name))
        runs[name] = Run(folder / name / "outputs/scene/hybrid-gs-lite/run")
    targets = list(scene.targets)
    for name, run in runs.items():
        frames = targets[middle]
        times = (f"{_milliseconds(run, frames[::4], enhance):.0f} ms" for enhance in (False, True))
        print(f"{name}: scores {_score(run, frames[::4]):.4f}; a frame takes {' and enhanced '.join(times)}")
    print(f"long, over its whole length: scores {_score(runs['long'], targets[::32]):.4f}")
    road = Road(scene, 1.0)
    seams = np.cumsum([len(stretch.own) for stretch in road.stretches(road.count_stretches(STRETCH_METRES))])[:-1]
    for name, places in (("at the seams", seams), ("midway between them", (seams[1:] + seams[:-1]) // 2)):
        errors = [_warping_error(runs["long"], targets[at - BEFORE_A_SEAM : at + AFTER_A_SEAM]) for at in places]
        print(f"warping error {name}: {np.mean(errors):.2f}, from {min(errors):.2f} to {max(errors):.2f}")
    if driving:
        *_, last = (info for _, info in drive(runs["long"]))
        print(f"the simulator's car: {last['ending']}, {last['route_completion']:.0%} of the way")


if __name__ == "__main__":
    tyro.cli(main)
