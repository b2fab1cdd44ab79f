"""Fitting a training to its drive's length: larger budgets, and past a few hundred metres a job for each stretch."""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.plugin import resuming
from hgs_nerfstudio.plugin.dataparser import outputs_for
from hgs_nerfstudio.plugin.headless import train_in
from hgs_nerfstudio.plugin.scene_source import FreshScene, fresh_scene
from hgs_nerfstudio.plugin.stock_scene import read_by_stored_options
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.devices import has_usable_gpu
from hgs_nerfstudio.runtime.jobs import Job, run_jobs
from hgs_nerfstudio.runtime.options import flattened, with_values
from hgs_nerfstudio.scene import generated_masks, imported
from hgs_nerfstudio.scene.frame import Frame, Mask
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored import checkpoints, runs
from hgs_nerfstudio.stored.keys import scene_key
from hgs_nerfstudio.stored.opening import open_street
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.stretches.cutting import Road, Stretch, count_views, positions_of, rough_scale
from hgs_nerfstudio.stretches.joining import joined_street
from hgs_nerfstudio.stretches.pieces import RIVALS_WITHIN, Piece
from hgs_nerfstudio.traffic.clock import with_times

FOLDER = "stretches"
MAX_GROWTH = 8
DEVICE = "machine.device-type"


def _in_run(scene: Scene, run: Path) -> Scene:
    """With the run's own copies of what lies in the cache, which another machine's worker does not have."""
    root = run / imported.FOLDER if scene.layout == imported.LAYOUT else scene.root

    def moved(path: Path) -> Path:
        return root / path.relative_to(scene.root) if path.is_relative_to(scene.root) else path

    def kept(mask: Mask | None) -> Mask | None:
        if mask and generated_masks.is_generated(mask):
            return mask._replace(path=run / generated_masks.FOLDER / mask.path.name)
        return mask and mask._replace(path=moved(mask.path))

    def in_run(frame: Frame) -> Frame:
        return replace(frame, path=moved(frame.path), mask=kept(frame.mask), sky=kept(frame.sky))

    # A stretch's run must not copy an imported scene again.
    return replace(scene.mapped(in_run), root=root, layout=FOLDER)


def _cloud_near(read: Callable[[str], Cloud], places: np.ndarray, reach: float, kind: str) -> Cloud:
    cloud = read(kind)
    return cloud.select(torch.from_numpy(KDTree(places).query(cloud.points.numpy(), workers=-1)[0] < reach))


def _fit_stretch(config: Any, folder: Path, name: str) -> str:
    return train_in(config, folder, name, set(flattened(config)) - {DEVICE}).relative_to(folder).as_posix()


class Drive:
    """A new training's scene, measured."""

    def __init__(self, fresh: FreshScene, config: Any) -> None:
        self._fresh, scene = fresh, fresh.scene
        self.stretch_count, self._growth = 1, 1.0
        if scene.metres_per_unit is None and len(scene.train) <= config.usual_views:
            return
        self._scale, self._basis = (scene.metres_per_unit, "") if scene.metres_per_unit else rough_scale(scene)
        self._road = Road(scene, self._scale)
        self.stretch_count = self._road.count_stretches(config.stretch_metres)
        views = count_views(scene.train, self._scale) / self.stretch_count
        self._growth = min(max(1, views / config.usual_views), MAX_GROWTH)

    def budgets(self, config: Any) -> dict[str, int]:
        """Those options that are left to the drive, for one fit."""
        options = flattened(config)
        budgets = {name: math.ceil(self._growth * options[name]) for name in config.growing}
        if budgets and self._growth > 1:
            listed = ", ".join(f"--{name} {value}" for name, value in budgets.items())
            say(f"For a drive of this length, each fit has {listed}.")
        return budgets

    def _job(self, config: Any, number: int, stretch: Stretch) -> Job:
        scene, to_nerfstudio = stretch.scene, self._fresh.to_nerfstudio
        places, reach = (
            to_nerfstudio.points(positions_of(scene.train)),
            RIVALS_WITHIN / self._scale * to_nerfstudio.scale,
        )
        fresh = FreshScene(scene, to_nerfstudio, partial(_cloud_near, self._fresh.own_cloud, places, reach))
        options, folder = flattened(config), config.get_base_dir() / FOLDER / str(number)
        # pformat sorts the keys of an option's dictionary, as config.yml does, so a continued run has the same name.
        name = storage.digest(scene_key(scene), pformat(resuming.fixed_options(options)))[:12]
        # A cluster's workers may have cards where this machine has none.
        device = options[DEVICE] if has_usable_gpu() else "cuda"
        changes = {
            "pipeline.datamanager.scene": fresh,
            resuming.DATA: scene.root,
            "stretch-metres": math.inf,
            DEVICE: device,
        }
        own = with_values(config, dict.fromkeys(resuming.NOT_STORED) | changes)
        key = storage.digest(name, [options[option] for option in options if option.startswith(resuming.SHAPING)])
        return Job(f"stretch {number}", partial(_fit_stretch, own, folder, name), folder, key)

    def _fitted(self, config: Any, stretches: Sequence[Stretch]) -> list[Piece]:
        jobs = [self._job(config, number, stretch) for number, stretch in enumerate(stretches, 1)]
        outcomes, pieces = run_jobs(jobs, config.ray_address), []
        outcomes.raise_failures()
        for job, stretch in zip(jobs, stretches, strict=True):
            path = job.folder / outcomes.results[job.name]
            opened = open_street(path, stretch.scene.root, "none", torch.device("cpu"), read_by_stored_options)
            pieces.append(Piece(opened.street, stretch.own))
        return pieces

    def fit_in_stretches(self, config: Any) -> None:
        """Leave the joined street as the run's checkpoint. The run has its masks and its config already."""
        run, to_nerfstudio = config.get_base_dir(), self._fresh.to_nerfstudio
        scene = with_times(replace(self._fresh.scene, metres_per_unit=self._scale))
        if self._basis:
            say(f"The scene gives no metric scale, so {self._basis}. street-data --metres-per-unit sets the true one.")
        say(f"The drive covers {self._road.length:,.0f} m of road, and is fitted in {self.stretch_count} stretches.")
        pieces = self._fitted(config, Road(_in_run(scene, run), self._scale).stretches(self.stretch_count))
        street = joined_street(Recording.of(scene, to_nerfstudio, self._scale / to_nerfstudio.scale), pieces, run)
        outputs_for(scene.train[:1], to_nerfstudio).save_dataparser_transform(run / "dataparser_transforms.json")
        state = {"step": street.steps - 1, "pipeline": runs.state_to_render(street, config.pipeline.datamanager)}
        checkpoints.save_checkpoint(config.get_checkpoint_dir(), state, config.save_only_latest_checkpoint)


def sized_to_the_drive(config: Any, source: resuming.Source | None) -> Drive | None:
    """Give the config its budgets, unless it continues one fit. Returns the drive, if that is fitted in stretches."""
    manager, own_stretches = config.pipeline.datamanager, config.get_base_dir() / FOLDER
    earlier = source.folder / FOLDER if source and (source.folder / FOLDER).is_dir() else None
    if manager.checkpoint is not None and earlier is None:
        return None
    manager.checkpoint, manager.scene = None, manager.scene or fresh_scene(manager)
    drive = Drive(manager.scene, config)
    config.__dict__.update(with_values(config, drive.budgets(config) | {"growing": ()}).__dict__)
    if drive.stretch_count == 1:
        return None
    if earlier is not None and not own_stretches.exists():
        with storage.atomic(own_stretches) as draft:
            shutil.copytree(earlier, draft)
    return drive
