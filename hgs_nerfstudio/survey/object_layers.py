"""The Gaussians of whatever stands in the street: from the seed points, and from the verges. In metres."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.splats.start import Layer, distance_to_cameras, object_layer
from hgs_nerfstudio.survey.painting import Keyframe, paint
from hgs_nerfstudio.survey.verges import Verges

# Other cameras may be this far from the drive, and come this near to anything.
ASIDE, NEAREST = 5.0, 5.0
VERGE_OPACITY, PAINTING_REACH = 0.7, 60.0


def _chosen(points: Tensor, cameras: Sequence[Camera], count: int) -> Tensor:
    """[N] marks at most `count` at random, the more often the larger they would look from another lane."""
    distances = distance_to_cameras(points, cameras)
    magnifications = (distances / (distances - ASIDE).clamp(min=NEAREST)).clamp(min=1)
    priorities = magnifications**2 / torch.from_numpy(np.random.default_rng(0).random(len(points)))
    best = priorities.topk(min(count, len(points))).indices
    return torch.zeros(len(points), dtype=torch.bool).index_fill_(0, best, True)


def object_layers(cloud: Cloud, verges: Sequence[Verges], keyframes: Sequence[Keyframe], budget: int) -> list[Layer]:
    cameras, surfaces = [keyframe.camera for keyframe in keyframes], [torch.zeros(0, 3)]
    for own in verges:
        cloud = cloud.select(~own.covers(cloud.points))
        surfaces.append(own.points())
    is_chosen = _chosen(torch.cat([cloud.points, *surfaces]), cameras, budget)
    points = torch.cat(surfaces)[is_chosen[len(cloud.points) :]]
    layers = [object_layer(cloud.select(is_chosen[: len(cloud.points)]), cameras)]
    if len(points):
        colours = paint(points, keyframes, PAINTING_REACH)
        painted = Cloud(points, 255 * colours, torch.zeros_like(points)).select(colours[:, 0].isfinite())
        layers.append(object_layer(painted, cameras)._replace(opacity=VERGE_OPACITY))
    return layers
