"""What a picture shows of each actor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.runtime.devices import floats
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.drawing import Cutout, own_view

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


def outline_of(cutout: Cutout, camera: Camera) -> Tensor:
    """[H, W] where it would be if nothing hid it. The blur that reaches beyond its box does not count."""
    view, half = own_view(cutout.sighting, camera), cutout.sighting.box.size / 2
    rays = view.rays(cutout.alpha.device)
    faces = torch.stack([floats(side * half - view.position, rays.device) / rays for side in (-1, 1)])
    meets_box = faces.amin(0).amax(-1) <= faces.amax(0).amin(-1)
    outline = torch.zeros(camera.size[::-1], dtype=torch.bool, device=rays.device)
    outline[cutout.sighting.window] = meets_box & (cutout.alpha[..., 0] > COVERED)
    return outline


def instance_map(drawn: Sequence[Cutout], outlines: Mapping[Actor, Tensor], like: Tensor) -> Tensor:
    """[H, W] the number of the actor in each pixel, or 0."""
    numbers = torch.zeros_like(like, dtype=torch.int32)
    for cutout in drawn:
        actor, _, window = cutout.sighting
        numbers[window].masked_fill_(outlines[actor][window] & (cutout.is_clear[..., 0] > COVERED), actor.number)
    return numbers


def labels_of(outlines: Mapping[Actor, Tensor], instances: np.ndarray, time: float) -> list[Label]:
    """Of those whose outline is in the picture, by number."""
    labels, shown = [], np.bincount(instances.ravel(), minlength=1 + max((own.number for own in outlines), default=0))
    for actor, outline in outlines.items():
        if not (area := int(outline.count_nonzero())):
            continue
        rectangle = None
        if shown[actor.number]:
            left, top, width, height = cv2.boundingRect((instances == actor.number).view(np.uint8))
            rectangle = left, top, left + width, top + height
        box, velocity = Box(actor.trajectory.pose_at(time), actor.size), actor.trajectory.velocity_at(time)
        labels.append(Label(actor.number, actor.kind, box, velocity, int(shown[actor.number]) / area, rectangle))
    return sorted(labels, key=lambda label: label.number)
