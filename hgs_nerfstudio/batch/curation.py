"""Making the pairs that an enhancer learns from."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.batch.fits import Fit, Planner, chosen_method, read_dataset, traversals
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.finetuning.pairs import LIST_NAME, pair_list, write_pairs
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.jobs import Job, Outcomes, run_jobs
from hgs_nerfstudio.runtime.outputs import one_output
from hgs_nerfstudio.scene.layouts import para_lane
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.splits import HOLD_OUT_EVERY


def curation_splits(options: SceneOptions, scene: Scene) -> dict[str, SceneOptions]:
    """The ways to train on part of a scene so as to render another part that has photographs."""
    if scene.layout == para_lane.NAME and len(traversals(scene)) > 1:
        return {clip: replace(options, train=(clip,)) for clip in traversals(scene)}
    if any(frame.path.is_file() for frame in scene.targets):
        return {"own_split": options}
    sensors = list(dict.fromkeys(frame.sensor for frame in scene.train))
    splits = {"held_out_frames": replace(options, target=("train",), train=("train",))}
    if 1 < len(sensors) <= len(scene.train) // HOLD_OUT_EVERY:
        splits["held_out_camera"] = replace(options, target=(sensors[-1],))
    return splits


def validation_scenes(names: list[str], share: float) -> set[str]:
    """Whole scenes, picked by name alone; at least one if there are two."""
    count = min(len(names) - 1, max(1, round(share * len(names)))) if share else 0
    return set(sorted(names, key=storage.digest)[:count])


def _curate(fit: Fit, root: Path, name: str, every: int) -> dict[str, dict]:
    return write_pairs(Run(fit.run()).street, root, name, every)


def curate_dataset(data: Path, output: Path, config: BatchConfig, validation_share: float, every: int) -> None:
    output, jobs, scene_of = output.resolve(), [], {}
    if every < 1 or not 0 <= validation_share < 1:
        raise HgsError("--every must be at least 1, and --validation-share from 0 to below 1.")
    planner = Planner(chosen_method(config), config.options | {"pipeline.enhancer.model": "none"}, "hgs curate")
    outputs = one_output(output / LIST_NAME, config.overwrite)
    unreadable: dict[str, str] = {}
    for scene_name, options, scene in read_dataset(data, config.downscale_factor, unreadable):
        for split_name, split in curation_splits(options, scene).items():
            name = f"fits/{scene_name}/{split_name}"
            fit, _ = planner.fit(split, output / name)
            jobs.append(
                Job(name, partial(_curate, fit, output, name, every), fit.folder, storage.digest(fit.key, every))
            )
            scene_of[name] = scene_name
    results, failures = run_jobs(jobs, config.ray_address)
    held_out = validation_scenes(list({scene_of[name] for name in results}), validation_share)
    train: dict[str, dict] = {}
    test: dict[str, dict] = {}
    for name, entries in results.items():
        (test if scene_of[name] in held_out else train).update(entries)
    if results:
        outputs.write(output / LIST_NAME, pair_list(train, test))
        say(f"{output / LIST_NAME} lists {len(train)} training pairs and {len(test)} for validation.")
    Outcomes(results, unreadable | failures).raise_failures()
