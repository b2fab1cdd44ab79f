"""What a report says of one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from hgs_nerfstudio.evaluation import scoring
from hgs_nerfstudio.evaluation.config import ScoreConfig
from hgs_nerfstudio.evaluation.scoring import TRAINING, Row
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.outputs.next_lane import LANE, roomier_side
from hgs_nerfstudio.reports.pictures import Comparison, map_of, mask_of, renders_of
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.scene.files import read_json
from hgs_nerfstudio.scene.frame import Frame, front_series
from hgs_nerfstudio.scene.layouts import transforms
from hgs_nerfstudio.traffic.editing import Stage

WORST_FRAMES, SAMPLES = 4, 4
Item = TypeVar("Item")


@dataclass
class Section:
    """It keeps nothing of the street, so a report's memory does not grow with its runs."""

    name: str
    facts: dict[str, str]
    rows: dict[str, list[Row]]
    """For each output. The last is the final picture."""
    typical: list[Comparison]
    worst: list[Comparison]
    next_lane: list[Comparison]
    masks: list[Comparison]
    assumptions: list[str]
    top_view: str

    @property
    def final(self) -> str:
        return list(self.rows)[-1]

    @cached_property
    def summaries(self) -> dict[str, dict[str, Row]]:
        return {output: scoring.summarise(rows) for output, rows in self.rows.items()}


def main_metric(config: ScoreConfig) -> str:
    return "psnr" if config.lpips == "none" else f"score_{config.lpips}"


def _sampled(items: Sequence[Item]) -> list[Item]:
    return [items[index] for index in np.unique(np.linspace(0, len(items) - 1, SAMPLES).round().astype(int))]


def _facts(run: Run, scored: int) -> dict[str, str]:
    street, scene = run.street, run.street.recording.scene
    sizes = dict.fromkeys("{}×{}".format(*frame.camera.size) for frame in scene.train)
    return {
        "scene": "/".join(filter(None, (scene.root.name, scene.name))),
        "steps": f"{street.steps:,}",
        "size": ", ".join(sizes),
        "enhancer": street.enhancer.kind if street.enhancer else "none",
        "frames scored": f"{scored} of {len(scene.train) + len(scene.targets)}",
    }


def _assumptions(run: Run) -> list[str]:
    listing = run.street.recording.scene.root / transforms.NAME
    return read_json(listing, transforms.REMEDY).get("assumptions", []) if listing.is_file() else []


def section_of(run: Run, name: str, config: ScoreConfig) -> Section:
    street, metric, to_street = run.street, main_metric(config), run.street.recording.from_dataset
    chosen, stage = scoring.frames_to_score(run.scene, config), Stage(street.recording.scene.train, street.ground)
    outputs = ("splat", "enhanced") if street.enhancer else ("splat",)
    rows = {own: scoring.score_frames(chosen, scoring.run_pictures(run, own == "enhanced"), config) for own in outputs}
    pairs = zip(rows[outputs[-1]], (frame for frame, _ in chosen), strict=True)
    ranked = sorted(pairs, key=lambda pair: pair[0]["full"][metric])
    held_out = [pair for pair in ranked if pair[0]["group"] != TRAINING]

    def place(frame: Frame) -> str:
        along, right = stage.locate(to_street.points(frame.camera.position))
        return f"{along:z.0f} m along, {abs(right):.1f} m {'right' if right > 0 else 'left'}"

    def scored(row: Row, frame: Frame, heading: str) -> Comparison:
        figure = f"The {outputs[-1]} render's {metric} is {row['full'][metric]:.3f}"
        return renders_of(run, frame, f"{heading}: {place(frame)}. {figure}. {row['name']}", has_photograph=True)

    def unscored(frame: Frame) -> Comparison:
        return renders_of(run, frame, f"{place(frame)}. No photograph was taken here.", has_photograph=False)

    groups = {
        group: [pair for pair in ranked if pair[0]["group"] == group] for group in scoring.summarise(rows["splat"])
    }
    worst, beside = (held_out or ranked)[:WORST_FRAMES], []
    if not held_out:
        moved = run.moved(_sampled(front_series(run.frames("train"))), Offset(lateral=LANE * roomier_side(street)))
        beside = list(map(unscored, [*moved, *run.frames()[:1]]))
    masked = [index for index, frame in enumerate(street.recording.scene.train) if frame.mask]
    return Section(
        name,
        _facts(run, len(chosen)),
        rows,
        [scored(*members[len(members) // 2], group.capitalize()) for group, members in groups.items()],
        [scored(*pair, f"No. {number}") for number, pair in enumerate(worst, 1)],
        beside,
        [mask_of(street, index) for index in _sampled(masked)] if masked and not held_out else [],
        _assumptions(run),
        map_of(street, [to_street.camera(frame.camera) for _, frame in worst]),
    )
