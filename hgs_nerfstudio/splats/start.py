"""The Gaussians that training starts from: layers of them, of which the seed points make one."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.raster.types import SH_DC, Gaussians

# In metres. Stereo is too rough to tell anything this low from the road itself.
ROAD_CLEARANCE = 0.25
OPAQUE = 0.98
START_OPACITY = 0.3
# Of a Gaussian that stands for one pixel: its standard deviation in pixels, and its opacity.
PIXEL_SIZE, PIXEL_OPACITY = 0.55, 0.8
# A seed point's size is this share of the way to its neighbours, and at least this angle from the nearest camera.
GAP_SHARE, MIN_ANGLE = 0.7, 2e-4
# An object spans at most NEAR_ANGLE, as on a plain wall. One of more metres than LARGE spans at most FAR_ANGLE: behind
# a tree, it would be a halo from the next lane.
NEAR_ANGLE, LARGE, FAR_ANGLE = 0.03, 0.22, 0.012


class Part(IntEnum):
    OBJECT = 0
    ROAD = 1
    SKY = 2
    INVENTED_ROAD = 3
    """Like INVENTED_OBJECT, a copy of what was seen elsewhere, in a place that no frame saw."""
    INVENTED_OBJECT = 4


def is_invented(parts: Tensor) -> Tensor:
    return parts >= Part.INVENTED_ROAD


class Layer(NamedTuple):
    part: Part
    means: Tensor
    sizes: Tensor
    """[N, 3] standard deviations"""
    quats: Tensor
    colours: Tensor
    opacity: float

    def select(self, rows: Tensor) -> "Layer":
        return Layer._make((self.part, *(values[rows] for values in self[1:-1]), self.opacity))


def joined_layers(layers: Sequence[Layer]) -> Layer:
    """Of one part and opacity."""
    columns = map(torch.cat, zip(*(layer[1:-1] for layer in layers), strict=True))
    return Layer._make((layers[0].part, *columns, layers[0].opacity))


def pixel_layer(camera: Camera, depths: Tensor, colours: Tensor, is_chosen: Tensor) -> Layer:
    """A Gaussian for each chosen pixel of [H, W] depths."""
    sizes = (PIXEL_SIZE / camera.fx * depths[is_chosen])[:, None].repeat(1, 3)
    unturned = torch.eye(1, 4).repeat(len(sizes), 1)
    return Layer(Part.OBJECT, camera.lift(depths)[is_chosen], sizes, unturned, colours[is_chosen], PIXEL_OPACITY)


def distance_to_cameras(points: Tensor, cameras: Sequence[Camera]) -> Tensor:
    tree = KDTree([camera.position for camera in cameras])
    return torch.from_numpy(tree.query(points.numpy(), workers=-1)[0]).float()


def largest_sizes(reach: Tensor) -> Tensor:
    """For objects at these distances from the cameras."""
    return torch.minimum(NEAR_ANGLE * reach, (FAR_ANGLE * reach).clamp(min=LARGE))


def object_layer(cloud: Cloud, cameras: Sequence[Camera]) -> Layer:
    points = cloud.points.numpy()
    gaps = KDTree(points).query(points, [2, 3, 4], workers=-1)[0].mean(1)
    # Coincident points must not vanish, nor a stray one fill the view.
    reach = distance_to_cameras(cloud.points, cameras).clamp(min=1e-6)
    sizes = torch.from_numpy(GAP_SHARE * gaps).float().clamp(MIN_ANGLE * reach, largest_sizes(reach))
    sizes = sizes[:, None].repeat(1, 3)
    return Layer(Part.OBJECT, cloud.points, sizes, facing(cloud.normals), cloud.colours / 255, START_OPACITY)


def is_above_road(points: Tensor, ground: Ground) -> Tensor:
    """False for the points that the road's own layer stands for, and for the false ones beneath it."""
    return ~(ground.height_above(points) < ROAD_CLEARANCE)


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
