"""Fitting actors in the street's own training steps.

They learn what the photographs have that the street's render lacks. The street learns nothing from them, so none of an
actor can stay behind in it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from hgs_nerfstudio.geometry.box import Window
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.losses import photometric_loss
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.traffic import sides
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.casting import witnesses
from hgs_nerfstudio.traffic.drawing import cut_out, own_view, raster_of, sightings, with_actors
from hgs_nerfstudio.traffic.learning import Learner

# Shares of the run: actors start once the street behind them has taken shape, and are completed at these points.
START, COMPLETIONS = 0.12, (0.4, 0.7)
# In a longer run they learn in this many of the steps, evenly spaced.
MOST_STEPS = 4000
# A step draws at most this many: one taken in turn, and those nearest to it in the picture.
MOST_AT_ONCE = 3
SSIM_SHARE = 0.2
# The weight of squared error, which softens legs and wheels that do not keep still. More would paint a halo.
SQUARES = 2.0
# What it costs to cover any pixel, so that it paints no background, and more for one that shows the still street.
COVER_COST, SPILL_COST = 0.04, 0.3


class Shot(NamedTuple):
    """What a training step has of its frame. The pictures are [H, W, C], and pass no gradient."""

    camera: Camera
    time: float
    truth: Tensor
    keep: Tensor | None
    street: Tensor
    exposure: Tensor
    depth_in: Callable[[Window], Tensor]


class TrafficFit:
    def __init__(self, learners: Sequence[Learner]) -> None:
        self._learners = {learner.start: learner for learner in learners}

    def __bool__(self) -> bool:
        return bool(self._learners)

    def actors(self) -> list[Actor]:
        return [learner.finished() for learner in self._learners.values()]

    def stored(self) -> list[dict[str, Any]]:
        return [learner.stored() for learner in self._learners.values()]

    def learns_at(self, step: int, total_steps: int) -> bool:
        return bool(self) and step >= START * total_steps and step % (total_steps // MOST_STEPS + 1) == 0

    def learn(self, shot: Shot, step: int, total_steps: int) -> None:
        seen = sightings(self._learners, shot.camera, shot.time)
        if not seen:
            return
        middles = np.array([sighting.window.middle for sighting in seen])
        nearest = np.linalg.norm(middles - middles[step % len(seen)], axis=1).argsort(kind="stable")[:MOST_AT_ONCE]
        drawn, loss = [], shot.truth.new_zeros(())
        for sighting in (seen[index] for index in sorted(nearest)):
            window = sighting.window
            pose, light, cost = self._learners[sighting.actor].corrected(
                own_view(sighting, shot.camera).pose, shot.time
            )
            raster = raster_of(sighting, shot.camera, pose)
            drawn.append(cut_out(sighting, shot.camera, raster, light * shot.exposure[window], shot.depth_in(window)))
            loss = loss + cost
        rgb = with_actors(shot.street, drawn)
        for cutout in drawn:
            window = cutout.sighting.window
            found, truth = rgb[window].contiguous(), shot.truth[window].contiguous()
            loss = loss + photometric_loss(found, truth, None, SSIM_SHARE) + SQUARES * F.mse_loss(found, truth)
            costs = COVER_COST if shot.keep is None else COVER_COST + SPILL_COST * shot.keep[window]
            loss = loss + (cutout.alpha * cutout.is_clear * costs).mean()
        loss.backward()
        for cutout in drawn:
            self._learners[cutout.sighting.actor].step(step / total_steps)

    def complete_if_due(self, frames: Sequence[Frame], step: int, total_steps: int) -> None:
        for learner in self._learners.values() if step in (int(share * total_steps) for share in COMPLETIONS) else ():
            actor = learner.actor()
            sides.complete(actor, witnesses(actor.size, actor.trajectory, frames))
