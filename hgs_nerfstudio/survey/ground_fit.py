"""Fitting the ground: a stiff sheet that starts under the cameras and settles on the points near it. In metres."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.world import Similarity, upright_rotation
from hgs_nerfstudio.survey.scale import sampled

# The sheet has a node every CELL, as far as HALF_WIDTH to each side of the drive and RUN_ON past its ends.
CELL, HALF_WIDTH, RUN_ON = 2.0, 36.0, 70.0
BORDER = 3 * CELL
# The drive ends at a camera if those within END_REACH lie behind it, on average by END_LEAD or more.
END_REACH, END_LEAD = 10.0, 1.0
# How much the sheet resists tilting away from its start, and leaving its place under the cameras.
TILTING, UNDER_CAMERAS = 0.05, 0.2
# What is known of a road's cross-section is pooled along it, and ever less beyond this far aside.
POOLED_WIDTH = 10.0
# Past the ends of a drive, its rise is a guess that holds this share as firmly.
UNDRIVEN_POOLING = 0.1
# Holds a node that nothing else does.
ANCHORING = 1e-6
# Points this far from the sheet lose their say, round by round.
TOLERANCES = (0.2, 0.15, 0.1, 0.07, 0.05, 0.04, 0.03, 0.03)
# Points within NEAR_SHEET tolerances crowd a node, and a CROWD of them halves each one's say.
NEAR_SHEET, CROWD = 3, 20


class Temper(NamedTuple):
    """How the sheet meets one kind of points."""

    bending: float
    """How much it resists bending."""
    pooling: float
    """How firmly it keeps its cross-section along a road."""
    above: float
    """Whatever stands on the road lies above it, so misses that way count this many times as much."""


ON_SEED_POINTS = Temper(6.0, 0.0, 1.5)
ON_MARKINGS = Temper(1.3, 10.0, 1.0)
# Lidar is exact and dense enough for the sheet to follow it up a kerb.
ON_LIDAR = Temper(1.0, 0.0, 1.5)

Stencil = dict[tuple[int, int], float]
"""A finite difference: a weight for each node, by its place from the first."""
CURVATURES: tuple[Stencil, ...] = (
    {(0, 0): 1, (0, 1): -2, (0, 2): 1},
    {(0, 0): 1, (1, 0): -2, (2, 0): 1},
    {(0, 0): 1.4, (0, 1): -1.4, (1, 0): -1.4, (1, 1): 1.4},
)
SLOPES: tuple[Stencil, ...] = ({(0, 0): 1, (0, 1): -1}, {(0, 0): 1, (1, 0): -1})
CELL_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def extended_path(path: np.ndarray) -> np.ndarray:
    """The cameras' positions, run on straight past wherever the drive starts or stops: they see much further."""
    tree, parts = KDTree(path), [path]
    one_in_each_cell = np.unique(np.round(path / CELL), axis=0, return_index=True)[1]
    for position in path[one_in_each_cell]:
        leads = position - path[tree.query_ball_point(position, END_REACH)]
        heading = unit(leads.mean(0))
        if np.linalg.norm(leads.mean(0)) > END_LEAD and (leads @ heading).min() > -CELL:
            parts.append(position + np.arange(CELL, RUN_ON, CELL)[:, None] * heading)
    return np.concatenate(parts)


class Grid:
    """The nodes near a path. Its matrices take a vector of their heights."""

    def __init__(self, path: np.ndarray) -> None:
        self.corner = path[:, :2].min(0) - HALF_WIDTH - BORDER
        shape = ((path[:, :2].max(0) + HALF_WIDTH + BORDER - self.corner) / CELL).astype(int) + 1
        places = np.moveaxis(np.indices(shape), 0, -1) * CELL + self.corner
        aside, nearest = KDTree(path[:, :2]).query(places, distance_upper_bound=HALF_WIDTH)
        is_node = np.isfinite(aside)
        # Each place's node, or −1.
        self._numbers = np.where(is_node, is_node.cumsum().reshape(shape) - 1, -1)
        self.path_heights = path[nearest[is_node], 2]
        self.nodes = np.c_[places[is_node], self.path_heights]

    def _matrix(self, nodes: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        """A row for each row of [M, K] nodes."""
        starts, weights = np.arange(len(nodes) + 1) * nodes.shape[1], np.broadcast_to(weights, nodes.shape)
        return sparse.csr_array((weights.ravel(), nodes.ravel(), starts), (len(nodes), len(self.path_heights)))

    def _differences(self, stencil: Stencil) -> sparse.csr_array:
        """The stencil at each place where all its nodes exist."""
        rows, columns = np.nonzero(self._numbers[:-2, :-2] >= 0)
        nodes = np.stack([self._numbers[rows + down, columns + across] for down, across in stencil], axis=1)
        return self._matrix(nodes[(nodes >= 0).all(1)], np.array(list(stencil.values())))

    def energy(self, stencils: Sequence[Stencil]) -> sparse.csr_array:
        """E, for which heights · E · heights is the sum of these differences' squares."""
        differences = sparse.vstack([self._differences(stencil) for stencil in stencils])
        return differences.T @ differences

    def heights_at(self, points: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Bilinear weights for the points that lie among the nodes, and which those are."""
        places = (points[:, :2] - self.corner) / CELL
        first = np.floor(places).clip(0, np.array(self._numbers.shape) - 2).astype(int)
        corners = first[:, None] + CELL_CORNERS
        nodes = self._numbers[corners[..., 0], corners[..., 1]]
        weights = (1 - np.abs(places[:, None] - corners)).prod(-1)
        is_inside = (nodes >= 0).all(1)
        return self._matrix(nodes[is_inside], weights[is_inside]), is_inside

    def field(self, heights: np.ndarray) -> np.ndarray:
        return np.where(self._numbers >= 0, heights[self._numbers], np.nan)


class Springs(NamedTuple):
    """What holds the sheet, as normal equations: at rest, stiffness · heights = pull."""

    stiffness: sparse.csr_array
    pull: np.ndarray


def _prior(grid: Grid, under_cameras: np.ndarray, stiffness: float) -> Springs:
    """The sheet is smooth, lies as it started where there are no points, and passes under the cameras."""
    bending = stiffness**2 * grid.energy(CURVATURES)
    tilting = TILTING**2 * grid.energy(SLOPES) + ANCHORING * sparse.eye_array(len(grid.path_heights))
    under = UNDER_CAMERAS * grid.heights_at(under_cameras)[0]
    pull = tilting @ grid.path_heights + UNDER_CAMERAS * under.T @ under_cameras[:, 2]
    return Springs(bending + tilting + under.T @ under, pull)


def _steps_along(course: Course, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each point: how far it is from the course, the step of a cell along that, and whether that was driven."""
    along, aside, _ = course.locate(points)
    is_driven = (along > RUN_ON) & (along < course.length - RUN_ON - CELL)
    return aside.abs(), course.place(along + CELL, aside) - course.place(along, aside), is_driven


def _steady_section(grid: Grid, level: Similarity, courses: Sequence[Course]) -> Springs:
    """From each node to the place a cell further along its road, the sheet rises as the drive did."""
    nodes = torch.from_numpy(level.inverse().points(grid.nodes)).float()
    found = [np.stack(column) for column in zip(*(_steps_along(course, nodes) for course in courses), strict=True)]
    distances, steps, is_driven = (column[found[0].argmin(0), np.arange(len(nodes))] for column in found)
    steps = steps @ level.rotation.T
    ahead, is_inside = grid.heights_at(grid.nodes + steps)
    firmness = (np.where(is_driven, 1, UNDRIVEN_POOLING) / (1 + (distances / POOLED_WIDTH) ** 4))[is_inside]
    rises = sparse.diags_array(firmness) @ (ahead - sparse.eye_array(len(nodes), format="csr")[is_inside])
    return Springs(rises.T @ rises, rises.T @ (firmness * steps[is_inside, 2]))


def _point_weights(misses: np.ndarray, blend: sparse.csr_array, above: float) -> np.ndarray:
    """Each point's say, from how many tolerances it lies above the sheet."""
    closeness = np.exp(-0.5 * np.where(misses > 0, above * misses, misses) ** 2)
    # A verge dense with points must not count for more than a lane with a few markings.
    crowding = blend @ (blend.T @ (np.abs(misses) < NEAR_SHEET))
    return closeness / (1 + crowding / CROWD)


def _settle(grid: Grid, prior: Springs, points: np.ndarray, above: float) -> np.ndarray:
    """The nodes' heights, by least squares that forget distant points round by round."""
    blend, is_inside = grid.heights_at(points)
    measured, heights = points[is_inside, 2], grid.path_heights
    for tolerance in TOLERANCES:
        weights = _point_weights((measured - blend @ heights) / tolerance, blend, above)
        weighted = blend.T @ sparse.diags_array(weights)
        heights = spsolve((prior.stiffness + weighted @ blend).tocsc(), prior.pull + weighted @ measured)
    return heights


def fit_ground(
    cameras: Sequence[Camera], points: np.ndarray, camera_height: float, temper: Temper, courses: Sequence[Course]
) -> Ground:
    level = Similarity(upright_rotation(cameras), cameras[0].position, 1.0)
    under_cameras = level.points(np.stack([camera.position for camera in cameras])) - [0, 0, camera_height]
    grid = Grid(extended_path(under_cameras))
    prior = _prior(grid, under_cameras, temper.bending)
    if temper.pooling:
        section = _steady_section(grid, level, courses)
        prior = Springs(*(own + temper.pooling**2 * more for own, more in zip(prior, section, strict=True)))
    heights = _settle(grid, prior, level.points(sampled(points)), temper.above)
    origin = level.inverse().points(np.array([*grid.corner, 0]))
    in_cells, axes, origin_tensor = (
        torch.tensor(values, dtype=torch.float32) for values in (grid.field(heights) / CELL, level.rotation, origin)
    )
    return Ground(in_cells, axes, origin_tensor, CELL)
