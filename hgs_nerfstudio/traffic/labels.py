"""What a picture shows of each actor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.traffic.drawing import Cutout

# A pixel belongs to the nearest actor that covers this much of it.
COVERED = 0.5


class Label(NamedTuple):
    number: int
    kind: str | None
    box: Box
    velocity: np.ndarray
    """[3] along the world's axes, in its units a second"""
    visibility: float
    """The share of its outline within the picture that nothing hides."""
    rectangle: tuple[int, int, int, int] | None
    """Around its visible pixels: left, top, and one past right and bottom. None if it is wholly hidden."""

    def transformed(self, change: Similarity) -> "Label":
        box = Box(change.pose(self.box.pose), change.scale * self.box.size)
        return self._replace(box=box, velocity=change.scale * change.rotation @ self.velocity)


def instance_map(drawn: Sequence[Cutout], like: Tensor) -> Tensor:
    """[H, W] the number of the actor in each pixel, or 0."""
    numbers = torch.zeros_like(like, dtype=torch.int32)
    for cutout in drawn:
        is_covered = (cutout.alpha * cutout.is_clear)[..., 0] > COVERED
        numbers[cutout.sighting.window].masked_fill_(is_covered, cutout.sighting.actor.number)
    return numbers


def labels_of(drawn: Sequence[Cutout], instances: np.ndarray, time: float) -> list[Label]:
    """Of those whose outline is in the picture, by number."""
    labels = []
    for cutout in drawn:
        (actor, box, window), outline = cutout.sighting, int((cutout.alpha > COVERED).sum())
        if not outline:
            continue
        pixels = np.argwhere(instances[window] == actor.number)[:, ::-1] + [window.columns.start, window.rows.start]
        rectangle = (*pixels.min(0).tolist(), *(pixels.max(0) + 1).tolist()) if len(pixels) else None
        velocity = actor.trajectory.velocity_at(time)
        labels.append(Label(actor.number, actor.kind, box, velocity, len(pixels) / outline, rectangle))
    return sorted(labels, key=lambda label: label.number)
