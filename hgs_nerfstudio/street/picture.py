"""Everything that one sensor sees of a street at one instant."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.fan import Face, Fan
from hgs_nerfstudio.street.classes import PixelClass, classes_of
from hgs_nerfstudio.street.confidence import confidence_of, is_in_the_open
from hgs_nerfstudio.street.overlay import Traffic
from hgs_nerfstudio.street.street import FAR, SplatRender, Street
from hgs_nerfstudio.traffic.actor import Actor

Finish = Callable[[Camera, SplatRender], Tensor]
"""Gives the colours of a render of the empty street, as by enhancing it."""


class Picture(NamedTuple):
    rgb: Tensor
    rgb_raw: Tensor
    depth: Tensor
    """As a SplatRender's."""
    opacity: Tensor
    confidence: Tensor
    instances: Tensor
    classes: Tensor
    outlines: dict[Actor, Tensor]
    """[H, W] for each actor that may be in view: where it would be if nothing hid it"""

    def surface_depth(self) -> Tensor:
        """0 for sky, and where there is nothing."""
        return self.depth.where(self.classes != PixelClass.SKY, 0)


@torch.no_grad()
def picture_of(
    street: Street, camera: Camera, time: float | None, finish: Finish | None = None, exposure: Tensor | None = None
) -> Picture:
    empty = street.render(camera, exposure)
    traffic, invented = Traffic(street, camera, time, empty), street.invented(camera, empty)
    splats, instances = traffic.render(), traffic.instances()
    witnesses = street.witnesses.of(camera)
    is_outside = not traffic.encloses_camera and is_in_the_open(street, camera.position, witnesses)
    return Picture(
        splats.rgb if finish is None else traffic.over(finish(camera, empty)),
        splats.rgb,
        splats.depth,
        splats.opacity,
        traffic.confidence(confidence_of(street, camera, empty, invented, witnesses)) * is_outside,
        instances,
        classes_of(street, camera, empty, invented).masked_fill_(instances > 0, PixelClass.ACTOR),
        traffic.outlines,
    )


@torch.no_grad()
def picture_through(
    street: Street, fan: Fan, pose: np.ndarray, time: float | None, finish: Finish | None = None
) -> Picture:
    """Depths are multiples of the fan's rays."""
    cameras = [face.camera.at(pose @ face.camera.pose) for face in fan.faces]
    # A camera's shading on each of several faces would show their seams.
    exposure = street.exposure_of(cameras[0].at(pose)).mean((0, 1)) if len(cameras) > 1 else None
    pictures = [picture_of(street, camera, time, finish, exposure) for camera in cameras]
    pairs = list(zip(fan.faces, pictures, strict=True))

    def joined(name: str, mode: str) -> Tensor:
        return fan.joined([face.sample(getattr(picture, name), mode) for face, picture in pairs])

    def outline(actor: Actor, face: Face, picture: Picture) -> Tensor:
        return face.sample(picture.outlines.get(actor, torch.zeros_like(picture.classes, dtype=torch.bool)), "nearest")

    actors = {actor for picture in pictures for actor in picture.outlines}
    return Picture(
        joined("rgb", "bicubic").clamp_(0, 1),
        joined("rgb_raw", "bicubic").clamp_(0, 1),
        fan.joined([face.sample_depth(picture.depth) for face, picture in pairs], FAR),
        joined("opacity", "bilinear"),
        joined("confidence", "bilinear"),
        joined("instances", "nearest"),
        joined("classes", "nearest"),
        {actor: fan.joined([outline(actor, *pair) for pair in pairs]) for actor in actors},
    )
