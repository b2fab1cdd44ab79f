"""Drawing actors over a picture of the empty street.

Each is rasterised by itself, from where the camera is in its own frame, and only in the window that it covers.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.box import Box, Window
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import inverted
from hgs_nerfstudio.imaging.filters import ramp
from hgs_nerfstudio.raster import Raster, Settings, rasterize
from hgs_nerfstudio.runtime.devices import floats
from hgs_nerfstudio.traffic.actor import Actor

SETTINGS = Settings(sh_degree=0, near=0.2, antialiased=True)
# In metres: how far an actor's Gaussians and its shadow reach beyond its box.
REACH = 0.4
# The street hides an actor where its depth is the first share of the actor's, and not at all from the second on.
HIDING = 0.72, 0.85
# A shadow takes this share of the light, by whether it is a vehicle's. It fades between these distances from the rim of
# the box's floor, in metres.
DARKNESS, PENUMBRA = {True: 0.75, False: 0.25}, (-0.35, 0.3)


class Sighting(NamedTuple):
    actor: Actor
    box: Box
    window: Window


class Cutout(NamedTuple):
    """Its pictures are [h, w, C], over the sighting's window."""

    sighting: Sighting
    rgb: Tensor
    """Over black."""
    alpha: Tensor
    """As if nothing hid it."""
    depth: Tensor
    is_clear: Tensor
    """0 where the street stands before it."""
    shade: Tensor
    """The share of light that its shadow leaves."""


def sightings(actors: Iterable[Actor], camera: Camera, time: float) -> list[Sighting]:
    """Of those that may be in view, the furthest first."""
    found = []
    for actor in actors:
        box = actor.box_at(time)
        if box is not None and (window := box._replace(size=box.size + 2 * REACH).window(camera)):
            found.append(Sighting(actor, box, window))
    return sorted(found, key=lambda sighting: -np.linalg.norm(sighting.box.centre - camera.position))


def own_view(sighting: Sighting, camera: Camera) -> Camera:
    """The window, as a camera in the actor's frame."""
    return sighting.window.of(camera).at(inverted(sighting.box.pose) @ camera.pose)


def raster_of(sighting: Sighting, camera: Camera, pose: Tensor | None = None) -> Raster:
    return rasterize(sighting.actor.gaussians, own_view(sighting, camera), SETTINGS, pose)


def _shade(actor: Actor, view: Camera, street_depth: Tensor) -> Tensor:
    rays, (length, width, height) = view.rays(street_depth.device), actor.size.tolist()
    depth = ((-height / 2 - view.position[2]) / rays[..., 2:]).nan_to_num(0, 0, 0).clamp(min=0)
    x, y, _ = (rays * depth + floats(view.position, rays.device)).abs().split(1, dim=-1)
    outside = torch.maximum(ramp(x - length / 2, *PENUMBRA), ramp(y - width / 2, *PENUMBRA))
    is_clear = ramp(street_depth / depth.clamp(min=SETTINGS.near), *HIDING) * (depth > 0)
    return 1 - DARKNESS[actor.is_vehicle] * (1 - outside) * is_clear


def cut_out(sighting: Sighting, camera: Camera, raster: Raster, light: Tensor, street_depth: Tensor) -> Cutout:
    """`light` multiplies its colours, and `street_depth` is [h, w] over its window."""
    depth, street_depth = (raster.depth / raster.alpha.clamp(min=1e-3)).detach(), street_depth[..., None]
    is_clear = ramp(street_depth / depth.clamp(min=SETTINGS.near), *HIDING)
    shade = _shade(sighting.actor, own_view(sighting, camera), street_depth)
    return Cutout(sighting, raster.rgb * light, raster.alpha, depth, is_clear, shade)


def cutouts(actors: Iterable[Actor], camera: Camera, time: float, depth: Tensor, exposure: Tensor) -> list[Cutout]:
    """From the street's [H, W] depth, and the [H, W, 3] factors of the camera's exposure."""
    drawn = []
    for sighting in sightings(actors, camera, time):
        light = floats(sighting.actor.lights_at(time), depth.device) * exposure[sighting.window]
        drawn.append(cut_out(sighting, camera, raster_of(sighting, camera), light, depth[sighting.window]))
    return drawn


def laid_over(picture: Tensor, cutout: Cutout, values: Tensor) -> None:
    """Change [H, W, C] in place, by the cutout's values over black."""
    window = cutout.sighting.window
    picture[window] = picture[window].clone() * (1 - cutout.alpha * cutout.is_clear) + values * cutout.is_clear


def with_actors(rgb: Tensor, drawn: Sequence[Cutout]) -> Tensor:
    rgb = rgb.clone()
    for cutout in drawn:
        rgb[cutout.sighting.window] *= cutout.shade
    for cutout in drawn:
        laid_over(rgb, cutout, cutout.rgb)
    return rgb
