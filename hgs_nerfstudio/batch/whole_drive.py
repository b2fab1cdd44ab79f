"""hgs run: every stage from a drive to its street, each of which continues where it stopped."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.batch.fits import Planner, chosen_method
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.importing.scene_folder import import_footage
from hgs_nerfstudio.importing.source import footage_at
from hgs_nerfstudio.outputs.next_lane import write_next_lane
from hgs_nerfstudio.reports.report import report_files, write_report
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import has_usable_gpu
from hgs_nerfstudio.runtime.outputs import Outputs, one_output
from hgs_nerfstudio.scene.frame import Frame, cameras_of, front_series
from hgs_nerfstudio.scene.options import SceneOptions, VideoOptions
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.neighbours import keyframes

VIDEO, REPORT, PACK, SCENE, RUNS = "next-lane.mp4", "report.html", "street.hgs", "scene", "runs"
# The most pixels a training frame has, by whether there is a GPU.
PIXELS = {False: 512 * 288, True: 1920 * 1080}
# The preview is of at most so many of the first frames.
PREVIEW, PREVIEW_METHOD, PREVIEW_FRAMES = "preview.mp4", "hybrid-gs-instant", 100
REPORTED_FRAMES = 24


class Choices(NamedTuple):
    """What the user has decided. None leaves it to the machine and the drive."""

    method: str | None = None
    steps: int | None = None
    lateral: float | None = None
    preview: bool = True
    ray_address: str | None = None


def _downscale_factor(scene: Scene) -> float:
    largest = max(frame.camera.width * frame.camera.height for frame in scene.train)
    # Rounded up to a quarter, so that usual sizes divide evenly.
    return max(1, math.ceil(4 * math.sqrt(largest / PIXELS[has_usable_gpu()])) / 4)


def preview_frames(scene: Scene) -> list[Frame]:
    """A car that waits at the start would leave the first frames nothing to triangulate."""
    series = front_series(scene.train)
    return [series[index] for index in keyframes(cameras_of(series))[:PREVIEW_FRAMES]]


def _write_preview(options: SceneOptions, scene: Scene, folder: Path, lateral: float | None, overwrite: bool) -> None:
    if len(scene.train) > PREVIEW_FRAMES:
        options = replace(options, train=tuple(frame.name for frame in preview_frames(scene)))
    fit, _ = Planner(PREVIEW_METHOD, {"pipeline.enhancer.model": "none"}, "hgs run").fit(
        options, folder / RUNS / "preview"
    )
    try:
        write_next_lane(Run(fit.finished() or fit.run()), folder / PREVIEW, lateral, overwrite)
    except HgsError as error:
        say(f"There is no preview, and the whole drive is tried next. {error}")
    else:
        say(f"{folder / PREVIEW} is a first look, with no fitting and no traffic. The real street follows.")


def _posed(options: SceneOptions, folder: Path, overwrite: bool) -> SceneOptions:
    footage = footage_at(options.data, options)
    if footage is None:
        return options
    import_footage(footage, options, folder, overwrite)
    return replace(options, data=folder, **vars(VideoOptions()))


def run_drive(options: SceneOptions, folder: Path, choices: Choices, overwrite: bool) -> None:
    if choices.lateral is not None and not math.isfinite(choices.lateral):
        raise HgsError(f"--lateral is {choices.lateral}; it must be a number of metres.")
    method = chosen_method(BatchConfig(method=choices.method, ray_address=choices.ray_address))
    training.method_config(method, {})
    with storage.owning(folder):
        Outputs(folder, dict.fromkeys([folder / VIDEO, folder / PREVIEW, *report_files(folder / REPORT)]), overwrite)
        options = _posed(options, folder / SCENE, overwrite)
        scene = options.read()
        if options.downscale_factor == 1:
            options = replace(options, downscale_factor=_downscale_factor(scene))
        chosen = {"max-num-iterations": choices.steps, "ray-address": choices.ray_address}
        given = {name: value for name, value in chosen.items() if value is not None}
        fit, scene = Planner(method, given, "hgs run").fit(options, folder / RUNS)
        config = fit.finished()
        if config is None:
            # An earlier street must be refused now, and not after training.
            one_output(folder / PACK, overwrite)
            if choices.preview and method != PREVIEW_METHOD:
                _write_preview(options, scene, folder, choices.lateral, overwrite)
            size = "{}×{}".format(*scene.train[0].camera.size)
            say(f"Training on {len(scene.train)} frames of {size}.")
            config = fit.run()
        run = Run(config)
        run.pack(folder / PACK, overwrite)
        write_next_lane(run, folder / VIDEO, choices.lateral, overwrite)
        # LPIPS would need a download.
        scoring = ScoreConfig(lpips="none", every=len(scene.frames) // REPORTED_FRAMES + 1)
        write_report([config], None, folder / REPORT, scoring, overwrite)
    say(f"Look at {folder / VIDEO} and {folder / REPORT}. The street is {folder / PACK}, and its run is {config}")
