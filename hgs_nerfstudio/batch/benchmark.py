"""Training, rendering and scoring every scene of a dataset."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.batch.fits import Fit, Planner, chosen_method, read_dataset, traversals
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.outputs.extras import Extras
from hgs_nerfstudio.outputs.folder import render_folder
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import recipes, storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.jobs import Job, Outcomes, run_jobs
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.layouts import para_lane
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.scene import Scene

MAIN_SPLIT, RENDERS = "main", "renders"
# Para-Lane's tracks that the main split, 0→1 and 0→2, does not cover.
OTHER_TRACKS = (("0", "0"), ("01", "2"), ("02", "1"))


class Label(NamedTuple):
    variant: str
    scene: str
    split: str

    def __str__(self) -> str:
        return "/".join(self)


def _splits(options: SceneOptions, scene: Scene, all_tracks: bool) -> dict[str, SceneOptions]:
    splits = {MAIN_SPLIT: options}
    for train, target in OTHER_TRACKS if all_tracks and scene.layout == para_lane.NAME else ():
        if {f"clip_{number}" for number in train + target} <= set(traversals(scene)):
            splits[f"{train}_to_{target}"] = replace(options, train=tuple(train), target=(target,))
    return splits


def _benchmark(fit: Fit, config: ScoreConfig) -> dict:
    run = Run(fit.run())
    scene, renders = run.scene, fit.folder / RENDERS
    render_folder(run, scene.targets, renders, enhance=True, extras=Extras(), overwrite=True)
    chosen = [entry for entry in scoring.frames_to_score(scene, config) if entry[1]["group"] != scoring.TRAINING]
    rows = scoring.score_frames(*scoring.folder_pictures(renders, chosen), config)
    trained = "+".join(dict.fromkeys(frame.traversal.removeprefix("clip_") for frame in scene.train))
    for (frame, _), row in zip(chosen, rows, strict=True):
        if frame.traversal.startswith("clip_"):
            row["track"] = f"{trained}→{frame.traversal.removeprefix('clip_')}"
    return {"rows": rows, "renders": [f"{frame.stem}.png" for frame in scene.targets]}


def _planners(config: BatchConfig, ablations: Sequence[str], enhancer: str | None) -> dict[str, Planner]:
    """By the name of each variant."""
    if enhancer is not None and Path(enhancer).is_dir():
        enhancer = str(Path(enhancer).resolve())
    method, chosen = chosen_method(config), {} if enhancer is None else {"pipeline.enhancer.model": enhancer}
    if len({Path(name).stem for name in ablations}) < len(ablations):
        raise HgsError("Two of the --ablations have one name, which their results would share. Rename one.")
    variants = {name: recipes.read_recipe(name, "ablations") for name in ablations} or {method: {}}
    return {
        Path(name).stem: Planner(recipe.pop("method", method), chosen | recipe | config.options, name)
        for name, recipe in variants.items()
    }


def _check_targets(name: str, scene: Scene, score: ScoreConfig) -> None:
    if not scene.targets:
        raise HgsError(f"{scene.root} has no targets, so there is nothing to benchmark. List some as held out.")
    if not any(frame.path.is_file() for frame in scoring.with_truth(scene.targets, score.truth)):
        say(f"No target of {name} has a photograph, so none is scored. --truth names a folder of them.")


def _job(label: Label, planner: Planner, split: SceneOptions, score: ScoreConfig, output: Path) -> Job:
    fit, scene = planner.fit(split, output / "fits" / str(label))
    truth = storage.files_digest(frame.path for frame in scoring.with_truth(scene.targets, score.truth))
    key = storage.digest(fit.key, replace(score, truth=None), truth)
    return Job(str(label), partial(_benchmark, fit, score), fit.folder, key)


def _tables(results: dict[Label, dict]) -> dict[str, dict]:
    main = [
        row | {"scene": label.scene} for label in results if label.split == MAIN_SPLIT for row in results[label]["rows"]
    ]
    tracks = [row for result in results.values() for row in result["rows"] if "track" in row]
    return {
        "level": scoring.summarise(main),
        "scene": scoring.summarise(main, "scene"),
        "track": scoring.summarise(tracks, "track"),
    }


def _write_zip(path: Path, results: dict[Label, dict], output: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for label, result in results.items():
            for render in result["renders"] if label.split == MAIN_SPLIT else ():
                archive.write(output / "fits" / str(label) / RENDERS / render, f"{label.scene}/{render}")


def benchmark_dataset(
    data: Path,
    output: Path,
    config: BatchConfig,
    score: ScoreConfig,
    ablations: Sequence[str],
    enhancer: str | None,
    all_tracks: bool,
    make_zip: bool,
) -> None:
    output, planners = output.resolve(), _planners(config, ablations, enhancer)
    summary, zips = output / "results.json", {variant: output / f"{variant}.zip" for variant in planners if make_zip}
    outputs = Outputs(output, dict.fromkeys([summary, *zips.values()]), config.overwrite)
    if score.lpips != "none":
        # Missing weights must stop the benchmark before it trains.
        Perceptual(score.lpips)
    jobs: dict[Label, Job] = {}
    unusable: dict[str, str] = {}
    for name, options, scene in read_dataset(data, config.downscale_factor, unusable):
        truth = score.truth and (score.truth / name if (score.truth / name).is_dir() else score.truth).resolve()
        own_score = replace(score, truth=truth)
        try:
            _check_targets(name, scene, own_score)
            for variant, planner in planners.items():
                for split_name, split in _splits(options, scene, all_tracks).items():
                    label = Label(variant, name, split_name)
                    jobs[label] = _job(label, planner, split, own_score, output)
        except HgsError as error:
            unusable[name] = str(error)
    if not jobs:
        Outcomes({}, unusable).raise_failures()
    results, failures = run_jobs(list(jobs.values()), config.ray_address)
    report = {}
    for variant in planners:
        own = {label: results[str(label)] for label in jobs if label.variant == variant and str(label) in results}
        report[variant] = _tables(own)
        for title, figures in report[variant].items():
            if figures:
                print(f"\n{variant}, by {title}\n{scoring.as_text(scoring.table(figures))}")
        if make_zip:
            with outputs.writing(zips[variant]) as draft:
                _write_zip(draft, own, output)
    outputs.write(summary, json.dumps({"results": report, "failures": unusable | failures}, indent=1))
    Outcomes(results, unusable | failures).raise_failures()
