"""The Gaussians that training starts from: one for each seed point, a layer on the road, and a dome of sky."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio import images
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.fusion import Cloud

# Lengths are in metres. The road's lattice has this spacing up to each distance from the drive.
ROAD_SPACINGS = ((9.0, 0.25), (18.0, 0.5), (np.inf, 1.0))
ROAD_THICKNESS = 0.002
ROAD_CLEARANCE = 0.06
SKY_GAUSSIANS, SKY_RADIUS = 6000, 2000.0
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


class Witness(NamedTuple):
    """A training frame at the size and pose of its inverse-depth map."""

    frame: Frame
    inverse_depth: Tensor


def distance_to_cameras(points: Tensor, cameras: Sequence[Camera]) -> Tensor:
    tree = KDTree([camera.position for camera in cameras])
    return torch.from_numpy(tree.query(points.numpy(), workers=-1)[0]).float()


def object_layer(cloud: Cloud, cameras: Sequence[Camera]) -> Layer:
    points = cloud.points.numpy()
    gaps = KDTree(points).query(points, [2, 3, 4], workers=-1)[0].mean(1)
    # Coincident points must not vanish, nor a stray one fill the view.
    reach = distance_to_cameras(cloud.points, cameras).clamp(min=1e-6)
    sizes = torch.from_numpy(0.7 * gaps).float().clamp(2e-4 * reach, 0.03 * reach)
    normals = cloud.normals.where(cloud.normals.any(1, keepdim=True), torch.tensor([0.0, 0.0, 1.0]))
    sizes = sizes[:, None].repeat(1, 3)
    return Layer(Part.OBJECT, cloud.points, sizes, facing(normals), cloud.colours / 255, START_OPACITY)


def _sightings(points: Tensor, witnesses: Sequence[Witness], reach: float) -> Iterator[tuple[Tensor, ...]]:
    """For each frame, the points in its unmasked view: their indices, colours and depths, and its map under them."""
    tree = KDTree(points.numpy())
    for frame, inverse_depth in witnesses:
        rgb, keep = frame.load()
        kept = torch.ones(inverse_depth.shape) if keep is None else torch.from_numpy(keep)
        layers = torch.cat([images.to_tensor(rgb), inverse_depth[..., None], kept[..., None]], dim=-1)
        ahead = frame.camera.position + frame.camera.rotation[:, 2] * min(reach, 1e9) / 2
        rows = torch.tensor(tree.query_ball_point(ahead, reach / 2), dtype=torch.long)
        found, depth, inside = frame.camera.look_up(layers, points[rows])
        inside &= found[:, 4] > 0
        yield rows[inside], found[inside, :3], depth[inside], found[inside, 3]


def _filled(points: Tensor, sums: Tensor, fallback: float) -> Tensor:
    """Colours from [N, 4] weighted sums. A point that no frame saw takes the median of the nearest that were seen."""
    is_seen, colours = sums[:, 3] > 0, sums[:, :3] / sums[:, 3:]
    if not is_seen.any():
        return torch.full_like(points, fallback)
    ranks = list(range(1, min(40, int(is_seen.sum())) + 1, 3))
    nearest = KDTree(points[is_seen].numpy()).query(points[~is_seen].numpy(), ranks, workers=-1)[1]
    colours[~is_seen] = colours[is_seen][nearest].median(1).values
    return colours


def road_layer(ground: Ground, witnesses: Sequence[Witness], metres_per_unit: float) -> Layer:
    cameras = [frame.camera for frame, _ in witnesses]
    nodes = ground.heights.isfinite().nonzero()
    corners = torch.cat([nodes, ground.heights[nodes[:, 0], nodes[:, 1], None]], dim=1)
    corners = corners @ ground.axes * ground.cell + ground.origin
    metres, nearer, lattices, spacings = distance_to_cameras(corners, cameras) * metres_per_unit, 0.0, [], []
    for further, spacing in ROAD_SPACINGS:
        steps = torch.arange(0.5, ground.cell * metres_per_unit / spacing) * spacing / metres_per_unit
        cells = corners[(metres >= nearer) & (metres < further), None]
        lattices.append((cells + torch.cartesian_prod(steps, steps) @ ground.axes[:2]).flatten(0, 1))
        spacings.append(torch.full((len(lattices[-1]), 1), spacing))
        nearer = further
    heights, normals = ground.measure(torch.cat(lattices))
    on_grid = heights.isfinite()
    means = (torch.cat(lattices) - heights[:, None] * ground.axes[2])[on_grid]
    widths = 0.7 * torch.cat(spacings)[on_grid]
    sizes = torch.cat([widths, widths, torch.full_like(widths, ROAD_THICKNESS)], dim=1) / metres_per_unit
    sums = torch.zeros(len(means), 4)
    for rows, colours, depths, found in _sightings(means, witnesses, 60 / metres_per_unit):
        weights = ~(found * depths > 1.15) * (depths * metres_per_unit).clamp(min=1) ** -3
        sums[rows] += F.pad(colours, (0, 1), value=1) * weights[:, None]
    return Layer(Part.ROAD, means, sizes, facing(normals[on_grid]), _filled(means, sums, 0.4), OPAQUE)


def sky_layer(witnesses: Sequence[Witness], metres_per_unit: float) -> Layer:
    """A whole sphere, so that no view ever shows a hole."""
    index = torch.arange(SKY_GAUSSIANS)
    z, turn = 1 - (2 * index + 1) / SKY_GAUSSIANS, index * np.pi * (3 - 5**0.5)
    directions = torch.stack([(1 - z * z).sqrt() * turn.cos(), (1 - z * z).sqrt() * turn.sin(), z], dim=1)
    positions = np.stack([frame.camera.position for frame, _ in witnesses])
    radius = max(SKY_RADIUS / metres_per_unit, 20 * float(np.ptp(positions, axis=0).max()))
    means = directions * radius + torch.from_numpy(positions.mean(0)).float()
    sums = torch.zeros(SKY_GAUSSIANS, 4)
    for rows, colours, _, found in _sightings(means, witnesses, np.inf):
        sums[rows] += F.pad(colours, (0, 1), value=1) * (found == 0)[:, None]
    sizes = torch.tensor([0.7, 0.7, 0.1]) * radius * (4 * np.pi / SKY_GAUSSIANS) ** 0.5
    return Layer(Part.SKY, means, sizes.expand_as(means), facing(directions), _filled(means, sums, 0.7), OPAQUE)


def above_ground(cloud: Cloud, ground: Ground, metres_per_unit: float) -> Cloud:
    """Less the points that the road's own layer stands for, and the false ones beneath it."""
    return cloud.select(~(ground.measure(cloud.points)[0] < ROAD_CLEARANCE / metres_per_unit))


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
