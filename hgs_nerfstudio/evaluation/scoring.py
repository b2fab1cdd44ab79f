"""Scoring a run or a folder of renders against a scene's photographs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.evaluation.levels import LEVEL_NAMES, remoteness
from hgs_nerfstudio.evaluation.markings import Tally, tally_markings
from hgs_nerfstudio.geometry.world import scaling
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.metrics import measure
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.scene.frame import Frame, series_of
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.scene.splits import chosen_frames

TRAINING = "training views"
REGIONS = ("full", "masked")
F1 = "markings_f1"
Row = dict[str, Any]
Pictures = Callable[[Frame], np.ndarray]


def with_truth(frames: Sequence[Frame], truth: Path | None) -> list[Frame]:
    """The frames, with their photographs taken from the folder `truth` where it has them."""
    found = {} if truth is None else images.images_below(truth)
    if truth is not None and not any(frame.stem in found for frame in frames):
        raise HgsError(f"{truth} has no photograph named after a target. Give --truth the folder that holds them.")
    return [replace(frame, path=found.get(frame.stem, frame.path)) for frame in frames]


def run_pictures(run: Run, enhance: bool) -> Pictures:
    return lambda frame: images.to_bytes(run.render(frame, enhance).rgb)


def folder_pictures(folder: Path, chosen: Sequence[tuple[Frame, Row]]) -> tuple[list[tuple[Frame, Row]], Pictures]:
    """The frames that a folder of renders covers, which must be all of a group or none, and their pictures."""
    found = images.images_below(folder)
    groups = {row["group"] for frame, row in chosen if frame.stem in found}
    missing = [
        frame.stem for frame, row in chosen if frame.stem not in found and (row["group"] in groups or not groups)
    ]
    if missing:
        raise HgsError(f"{folder} lacks {len(missing)} renders, such as {missing[0]}.png. Run hgs render again.")
    return [entry for entry in chosen if entry[1]["group"] in groups], lambda frame: images.read_rgb(found[frame.stem])


def run_scene(run: Run, options: SceneOptions) -> Scene:
    """The run's scene, with the targets that `options` choose among the frames that did not train."""
    scene = run.scene
    fixed = {
        "--train": bool(options.train) and not set(scene.train) <= chosen_frames(scene, options.train),
        "--downscale-factor": options.downscale_factor != 1,
        "--metres-per-unit": not math.isclose(options.metres_per_unit or run.metres_per_unit, run.metres_per_unit),
    }
    if refused := [name for name, is_changed in fixed.items() if is_changed]:
        raise HgsError(f"A run has its own {' and '.join(refused)}. Leave that out, or score --renders against --data.")
    if not options.target:
        return scene
    chosen = chosen_frames(scene, options.target) - set(scene.train)
    if not chosen:
        raise HgsError(f"Every frame of --target {' '.join(options.target)} trained this run, so none is a target.")
    return replace(scene, targets=[frame for frame in scene.frames if frame in chosen])


def frames_to_score(scene: Scene, config: ScoreConfig) -> list[tuple[Frame, Row]]:
    """Every `config.every`-th frame of each camera that has a photograph, with its group and distance."""
    if config.every < 1:
        raise HgsError("--every must be at least 1.")
    if scene.metres_per_unit is None:
        say("The scene gives no scale, so levels take a unit for a metre. --metres-per-unit or --load-config sets it.")
    in_metres, targets = (
        scene.transformed(scaling(scene.metres_per_unit or 1.0)),
        with_truth(scene.targets, config.truth),
    )
    rows = {frame: {"name": frame.stem, "group": TRAINING, "metres": 0.0} for frame in scene.train}
    for frame, gap in zip(targets, remoteness(in_metres.train, in_metres.targets), strict=True):
        rows[frame] = {"name": frame.stem, "group": LEVEL_NAMES[gap.level], "metres": gap.metres}
    chosen = []
    for split in (scene.train, targets):
        for series in series_of(frame for frame in split if frame.path.is_file()).values():
            chosen += [(frame, rows[frame]) for frame in series[:: config.every]]
    if not chosen:
        raise HgsError("None of the photographs is there to score against. Give --data the scene, or --truth a folder.")
    if withheld := sum(not frame.path.is_file() for frame in targets):
        say(f"{withheld} of {len(targets)} targets have no photograph, so no score. --truth names a folder of them.")
    return chosen


def score_frames(chosen: Sequence[tuple[Frame, Row]], pictures: Pictures, config: ScoreConfig) -> list[Row]:
    """A row a frame, with masked figures if its group has any masks. Photographs are shrunk to the pictures' size."""
    device, rows, masked_groups = best_device(), [], set()
    perceptual = None if config.lpips == "none" else Perceptual(config.lpips, device)
    for frame, row in progress(chosen, "Scoring"):
        picture = pictures(frame)
        rgb, keep = frame.seen_by(frame.camera.resized(*picture.shape[1::-1])).load()
        image, truth = images.to_tensor(picture, device), images.to_tensor(rgb, device)
        figures, tallies = dict[str, Row](), dict[str, Tally]()
        for region, kept in zip(REGIONS, (None, keep), strict=True):
            if region == "masked" and keep is None:
                figures[region], tallies[region] = figures["full"], tallies["full"]
            elif kept is None or kept.any():
                weights = None if kept is None else torch.from_numpy(kept).to(device)[..., None].float()
                tallies[region] = tally_markings(picture, rgb, kept)
                figures[region] = measure(image, truth, weights, perceptual, config.protocol) | {F1: tallies[region].f1}
        if frame.mask or keep is not None:
            masked_groups.add(row["group"])
        rows.append(row | figures | {"markings": tallies})
    for row in rows:
        if row["group"] not in masked_groups:
            del row["masked"]
    return rows


def summarise(rows: Sequence[Row], key: str = "group") -> dict[str, Row]:
    """Each group's frame count and mean figures."""
    summary: dict[str, Row] = {}
    for group in sorted({row[key] for row in rows}, key=lambda name: (name != TRAINING, name)):
        members = [row for row in rows if row[key] == group]
        summary[group] = {"frames": len(members)}
        for region in REGIONS:
            if figures := [row[region] for row in members if region in row]:
                summary[group][region] = {name: float(np.mean([f[name] for f in figures])) for name in figures[0]}
                # A frame with a speck of paint must not count as much as one with a zebra crossing.
                summary[group][region][F1] = Tally.total(row["markings"][region] for row in members if region in row).f1
    return summary


def table(summary: dict[str, Row]) -> list[list[str]]:
    """A header, then a line for each group and region."""
    names = next((list(entry["full"]) for entry in summary.values()), [])
    lines = [["views", "frames", "pixels", *names]]
    for group, entry in summary.items():
        for region in (region for region in REGIONS if region in entry):
            values = (f"{entry[region][name]:.{2 if name == 'psnr' else 4}f}" for name in names)
            lines.append([group, str(entry["frames"]), region, *values])
    return lines


def as_text(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
