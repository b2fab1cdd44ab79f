"""The Gaussians that training starts from: one for each seed point, a layer on the road, and a dome of sky."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.seeding.fusion import Cloud
from hgs_nerfstudio.splats.painting import Witness, fill_unseen, sightings

# Lengths are in metres. Stereo is too rough to tell anything this low from the road itself.
ROAD_CLEARANCE = 0.25
SKY_GAUSSIANS, SKY_RADIUS = 12000, 2000.0
OPAQUE = 0.98
START_OPACITY = 0.3


class Part(IntEnum):
    OBJECT = 0
    ROAD = 1
    SKY = 2


class Layer(NamedTuple):
    part: Part
    means: Tensor
    sizes: Tensor
    """[N, 3] standard deviations"""
    quats: Tensor
    colours: Tensor
    opacity: float


def distance_to_cameras(points: Tensor, cameras: Sequence[Camera]) -> Tensor:
    tree = KDTree([camera.position for camera in cameras])
    return torch.from_numpy(tree.query(points.numpy(), workers=-1)[0]).float()


def object_layer(cloud: Cloud, cameras: Sequence[Camera]) -> Layer:
    points = cloud.points.numpy()
    gaps = KDTree(points).query(points, [2, 3, 4], workers=-1)[0].mean(1)
    # Coincident points must not vanish, nor a stray one fill the view.
    reach = distance_to_cameras(cloud.points, cameras).clamp(min=1e-6)
    sizes = torch.from_numpy(0.7 * gaps).float().clamp(2e-4 * reach, 0.03 * reach)
    sizes = sizes[:, None].repeat(1, 3)
    return Layer(Part.OBJECT, cloud.points, sizes, facing(cloud.normals), cloud.colours / 255, START_OPACITY)


def sky_layer(witnesses: Sequence[Witness], metres_per_unit: float) -> Layer:
    """A whole sphere, so that no view ever shows a hole. Below the horizon it takes the colours of the land."""
    index = torch.arange(SKY_GAUSSIANS)
    z, turn = 1 - (2 * index + 1) / SKY_GAUSSIANS, index * np.pi * (3 - 5**0.5)
    directions = torch.stack([(1 - z * z).sqrt() * turn.cos(), (1 - z * z).sqrt() * turn.sin(), z], dim=1)
    positions = np.stack([witness.camera.position for witness in witnesses])
    radius = max(SKY_RADIUS / metres_per_unit, 20 * float(np.ptp(positions, axis=0).max()))
    means = directions * radius + torch.from_numpy(positions.mean(0)).float()
    is_raised = directions @ directions.new_tensor(up_direction([witness.camera for witness in witnesses])) > -0.02
    sums, colours = torch.zeros(SKY_GAUSSIANS, 4), torch.empty_like(means)
    for seen in sightings(means[:, None], witnesses, 1.5 * radius):
        counts = seen.is_seen & ((seen.found == 0) | ~is_raised[seen.rows, None])
        sums[seen.rows] += F.pad(seen.colours[:, 0], (0, 1), value=1) * counts
    for half in (is_raised, ~is_raised):
        colours[half] = fill_unseen(means[half], sums[half, :3] / sums[half, 3:], 0.7)
    sizes = torch.tensor([0.7, 0.7, 0.1]) * radius * (4 * np.pi / SKY_GAUSSIANS) ** 0.5
    return Layer(Part.SKY, means, sizes.expand_as(means), facing(directions), colours, OPAQUE)


def is_above_road(points: Tensor, ground: Ground, metres_per_unit: float) -> Tensor:
    """False for the points that the road's own layer stands for, and for the false ones beneath it."""
    return ~(ground.height_above(points) < ROAD_CLEARANCE / metres_per_unit)


def assemble(layers: Sequence[Layer], sh_degree: int) -> tuple[Gaussians, Tensor]:
    """The layers as one set of Gaussians, and the part that each belongs to."""
    counts = torch.tensor([len(layer.means) for layer in layers])
    gaussians = Gaussians(
        torch.cat([layer.means for layer in layers]),
        torch.cat([layer.sizes for layer in layers]).log(),
        torch.cat([layer.quats for layer in layers]),
        torch.tensor([[layer.opacity] for layer in layers]).logit().repeat_interleave(counts, dim=0),
        (torch.cat([layer.colours for layer in layers]) - 0.5) / SH_DC,
        torch.zeros(int(counts.sum()), (sh_degree + 1) ** 2 - 1, 3),
    )
    return gaussians, torch.tensor([layer.part for layer in layers], dtype=torch.uint8).repeat_interleave(counts)
