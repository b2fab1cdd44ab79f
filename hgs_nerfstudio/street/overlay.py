"""A render of the empty street, with the traffic of one instant over it.

The enhancer only ever sees the empty street, so it cannot paste in an actor from another instant.
"""

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.street.confidence import ANGLE
from hgs_nerfstudio.street.street import SplatRender, Street
from hgs_nerfstudio.traffic import drawing
from hgs_nerfstudio.traffic.labels import COVERED, instance_map, outline_of

# From a side that was recorded, an actor is about as true as the roadside.
ACTOR_TRUST = 0.6


class Traffic:
    """Each method takes a picture of the empty street, and gives it with the actors."""

    @torch.no_grad()
    def __init__(self, street: Street, camera: Camera, time: float | None, empty: SplatRender) -> None:
        self._camera, self._empty = camera, empty
        boxes = [] if time is None else [actor.box_at(time) for actor in street.actors]
        self.encloses_camera = any(box.contains(camera.position) for box in boxes if box)
        self.drawn = [] if time is None else drawing.cutouts(street.actors, camera, time, empty.depth, empty.exposure)
        self.outlines = {cutout.sighting.actor: outline_of(cutout, camera) for cutout in self.drawn}

    def over(self, rgb: Tensor) -> Tensor:
        return drawing.with_actors(rgb, self.drawn).clamp_(0, 1) if self.drawn else rgb

    def render(self) -> SplatRender:
        depth, opacity = self._empty.depth.clone(), self._empty.opacity[..., None].clone()
        for cutout in self.drawn:
            window, is_covered = cutout.sighting.window, cutout.alpha * cutout.is_clear > COVERED
            depth[window] = cutout.depth.where(is_covered, depth[window][..., None])[..., 0]
            drawing.laid_over(opacity, cutout, cutout.alpha)
        return self._empty._replace(rgb=self.over(self._empty.rgb), depth=depth, opacity=opacity[..., 0])

    def instances(self) -> Tensor:
        return instance_map(self.drawn, self.outlines, self._empty.depth)

    def confidence(self, streets: Tensor) -> Tensor:
        """An actor's falls with the angle from the nearest side that was recorded."""
        confidence = streets[..., None].clone()
        for cutout in self.drawn:
            actor, box, _ = cutout.sighting
            angle = np.linalg.norm(actor.views - unit(box.local(self._camera.position)), axis=1).min()
            drawing.laid_over(confidence, cutout, cutout.alpha * ACTOR_TRUST * float(np.exp(-angle / ANGLE)))
        return confidence[..., 0]
