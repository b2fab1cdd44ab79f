"""Training, rendering and scoring every scene of a dataset."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.batch.fits import Fit, read_dataset, traversals
from hgs_nerfstudio.batch.jobs import Job, Outcomes, run_jobs
from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.outputs.extras import Extras
from hgs_nerfstudio.outputs.folder import render_folder
from hgs_nerfstudio.runtime import recipes, storage
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.scene import Scene

MAIN_SPLIT = "main"
# Para-Lane's tracks that the main split, 0→1 and 0→2, does not cover.
OTHER_TRACKS = (("0", "0"), ("01", "2"), ("02", "1"))


def _splits(options: SceneOptions, scene: Scene, all_tracks: bool) -> dict[str, SceneOptions]:
    splits = {MAIN_SPLIT: options}
    for train, target in OTHER_TRACKS if all_tracks and scene.layout == "Para-Lane" else ():
        if {f"clip_{number}" for number in train + target} <= set(traversals(scene)):
            splits[f"{train}_to_{target}"] = replace(options, train=tuple(train), target=(target,))
    return splits


def _benchmark(fit: Fit, folder: Path, config: ScoreConfig) -> dict:
    from hgs_nerfstudio.run import Run

    run = Run(fit.run(folder))
    train, targets = run.frames("train"), run.frames("test")
    render_folder(run, targets, folder / "renders", True, Extras())
    chosen = [
        entry
        for entry in scoring.frames_to_score(train, targets, run.metres_per_unit, config)
        if entry[1]["group"] != scoring.TRAINING
    ]
    rows = scoring.score_frames(*scoring.folder_pictures(folder / "renders", chosen), config)
    trained = "+".join(dict.fromkeys(frame.traversal.removeprefix("clip_") for frame in train))
    for (frame, _), row in zip(chosen, rows, strict=True):
        if frame.traversal.startswith("clip_"):
            row["track"] = f"{trained}→{frame.traversal.removeprefix('clip_')}"
    return {"rows": rows, "renders": [f"{frame.stem}.png" for frame in targets]}


def _variants(config: BatchConfig, ablations: Sequence[str], enhancer: str | None) -> dict[str, tuple[str, dict]]:
    chosen = (
        {}
        if enhancer is None
        else {"pipeline.enhancer.model": str(Path(enhancer).resolve()) if Path(enhancer).is_dir() else enhancer}
    )
    variants = {Path(name).stem: recipes.read_recipe(name, "ablations") for name in ablations} or {config.method: {}}
    return {
        name: (recipe.pop("method", config.method), chosen | recipe | config.options)
        for name, recipe in variants.items()
    }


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
    output, variants, jobs, labels = output.resolve(), _variants(config, ablations, enhancer), [], {}
    if not (output / "fits").is_dir():
        for path in (output / "results.json", *(output / f"{variant}.zip" for variant in variants)):
            storage.refuse_existing(path, overwrite=False)
    storage.check_writable(output / "fits")
    if score.lpips != "none":
        # Missing weights must stop the benchmark before it trains.
        Perceptual(score.lpips)
    score = replace(score, truth=score.truth and score.truth.resolve())
    unreadable: dict[str, str] = {}
    for scene_name, options, scene in read_dataset(data, config.downscale_factor, unreadable):
        own_truth = score.truth and (score.truth / scene_name if (score.truth / scene_name).is_dir() else score.truth)
        for variant, (method, settings) in variants.items():
            for split_name, split in _splits(options, scene, all_tracks).items():
                name, fit = f"{variant}/{scene_name}/{split_name}", Fit(split, method, settings)
                work = partial(_benchmark, fit, output / "fits" / name, replace(score, truth=own_truth))
                jobs.append(Job(name, work, output / "fits" / name, fit.key(score)))
                labels[name] = variant, scene_name, split_name
    results, failures = run_jobs(jobs, config.ray_address)
    report = {}
    for variant in variants:
        own = {name: result for name, result in results.items() if labels[name][0] == variant}
        main = {name: result for name, result in own.items() if labels[name][2] == MAIN_SPLIT}
        rows = [row | {"scene": labels[name][1]} for name, result in main.items() for row in result["rows"]]
        tracks = [row for result in own.values() for row in result["rows"] if "track" in row]
        tables = {
            "level": scoring.summarise(rows),
            "scene": scoring.summarise(rows, "scene"),
            "track": scoring.summarise(tracks, "track"),
        }
        report[variant] = tables
        for title, summary in tables.items():
            if summary:
                print(f"\n{variant}, by {title}\n{scoring.as_text(scoring.table(summary))}")
        if make_zip:
            with storage.atomic(output / f"{variant}.zip") as draft, zipfile.ZipFile(draft, "w") as archive:
                for name, result in main.items():
                    for render in result["renders"]:
                        archive.write(output / "fits" / name / "renders" / render, f"{labels[name][1]}/{render}")
    storage.write_text(
        output / "results.json", json.dumps({"results": report, "failures": unreadable | failures}, indent=1)
    )
    Outcomes(results, unreadable | failures).raise_failures()
