"""Finding the road under the cameras, and with it the scale of a scene that has none."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.geometry.poses import unit
from hgs_nerfstudio.geometry.world import Similarity, upright_rotation

# All lengths are in metres.
USUAL_CAMERA_HEIGHT, USUAL_DISTANCE = 1.7, 12.0
CELL, HALF_WIDTH, RUN_ON = 2.0, 36.0, 70.0
# Points this far from the surface lose their say, round by round.
TOLERANCES = (0.2, 0.15, 0.1, 0.07, 0.05, 0.04, 0.03, 0.03)
BENDING, TILTING, UNDER_CAMERAS = 6.0, 0.05, 0.2
# Whatever stands on the road lies above it, so misses that way count this much more.
ABOVE = 1.5
MAX_SAMPLES = 400_000


def _sample(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // MAX_SAMPLES + 1]


def camera_height(cameras: Sequence[Camera], points: np.ndarray) -> float | None:
    """How far below the cameras, in world units, one surface runs along most of their way; None if there is none."""
    rotation = upright_rotation(cameras)
    path, points = np.stack([camera.position for camera in cameras]) @ rotation.T, _sample(points) @ rotation.T
    aside, nearest = KDTree(path[:, :2]).query(points[:, :2])
    drops = path[nearest, 2] - points[:, 2]
    is_below = aside < 1.3 * drops
    if is_below.sum() < 10:
        return None
    # Each camera votes once for each height, so that one well-textured spot cannot outvote the road.
    levels = np.round(np.log(drops[is_below]) / 0.04).astype(int)
    votes = np.unique(np.stack([np.add.outer(levels, [-1, 0, 1]).ravel(), nearest[is_below].repeat(3)]), axis=1)[0]
    values, counts = np.unique(votes, return_counts=True)
    candidates = values[counts >= 0.7 * counts.max()]
    is_close = np.abs(levels - max(candidates, key=lambda level: (np.abs(levels - level) <= 1).sum())) <= 2
    if counts.max() < 0.15 * len(path) or is_close.mean() < 0.3:
        return None
    return float(np.median(drops[is_below][is_close]))


def estimate_scale(cameras: Sequence[Camera], points: np.ndarray, height: float | None) -> float:
    """Metres a unit: from the usual height of a car's camera, or with no road, the usual distance of a street."""
    if height is not None:
        return USUAL_CAMERA_HEIGHT / height
    distances = KDTree([camera.position for camera in cameras]).query(_sample(points))[0]
    return USUAL_DISTANCE / max(float(np.median(distances)), 1e-9)


def extended_path(path: np.ndarray) -> np.ndarray:
    """The cameras' positions, run on straight past wherever the drive starts or stops: they see much further."""
    tree, parts = KDTree(path), [path]
    for position in path[np.unique(np.round(path / CELL), axis=0, return_index=True)[1]]:
        offsets = position - path[tree.query_ball_point(position, 10.0)]
        heading = unit(offsets.mean(0))
        if np.linalg.norm(offsets.mean(0)) > 1 and (offsets @ heading).min() > -CELL:
            parts.append(position + np.arange(CELL, RUN_ON, CELL)[:, None] * heading)
    return np.concatenate(parts)


def _stencil(nodes: np.ndarray, taps: dict[tuple[int, int], float]) -> sparse.csr_array:
    """A finite difference at each place where all its nodes exist. `nodes` numbers them, with −1 for none."""
    rows, columns = np.nonzero(nodes[:-2, :-2] >= 0)
    indices = np.stack([nodes[rows + down, columns + across] for down, across in taps], axis=1)
    return _matrix(indices[(indices >= 0).all(1)], np.array(list(taps.values())), nodes)


def _matrix(indices: np.ndarray, values: np.ndarray, nodes: np.ndarray) -> sparse.csr_array:
    starts, values = np.arange(len(indices) + 1) * indices.shape[1], np.broadcast_to(values, indices.shape)
    return sparse.csr_array((values.ravel(), indices.ravel(), starts), (len(indices), nodes.max() + 1))


def _interpolation(nodes: np.ndarray, places: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Bilinear weights for the places, given in cells, that lie among the nodes; and which those are."""
    corner = np.floor(places).clip(0, np.array(nodes.shape) - 2).astype(int)
    steps = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    indices = nodes[corner[:, None, 0] + steps[:, 0], corner[:, None, 1] + steps[:, 1]]
    weights = (1 - np.abs(places[:, None] - corner[:, None] - steps)).prod(-1)
    inside = (indices >= 0).all(1)
    return _matrix(indices[inside], weights[inside], nodes), inside


def fit_ground(cameras: Sequence[Camera], points: np.ndarray, height: float, metres_per_unit: float) -> Ground:
    """A smooth height field that starts `height` below the cameras and settles on the points near it."""
    street = Similarity(upright_rotation(cameras), cameras[0].position, metres_per_unit)
    driven = street.points(np.stack([camera.position for camera in cameras])) - [0, 0, height * metres_per_unit]
    path, points = extended_path(driven), street.points(_sample(points))
    corner = path[:, :2].min(0) - HALF_WIDTH - 3 * CELL
    shape = ((path[:, :2].max(0) + HALF_WIDTH + 3 * CELL - corner) / CELL).astype(int) + 1
    places = np.moveaxis(np.indices(shape), 0, -1) * CELL + corner
    aside, nearest = KDTree(path[:, :2]).query(places, distance_upper_bound=HALF_WIDTH)
    is_node = np.isfinite(aside)
    nodes = np.where(is_node, is_node.cumsum().reshape(shape) - 1, -1)
    heights = start = path[nearest[is_node], 2]

    def squared(*stencils: dict[tuple[int, int], float]) -> sparse.csr_array:
        stacked = sparse.vstack([_stencil(nodes, taps) for taps in stencils])
        return stacked.T @ stacked

    twist = {(0, 0): 1.4, (0, 1): -1.4, (1, 0): -1.4, (1, 1): 1.4}
    bending = BENDING**2 * squared({(0, 0): 1, (0, 1): -2, (0, 2): 1}, {(0, 0): 1, (1, 0): -2, (2, 0): 1}, twist)
    level = TILTING**2 * squared({(0, 0): 1, (0, 1): -1}, {(0, 0): 1, (1, 0): -1}) + 1e-6 * sparse.eye_array(len(start))
    under = UNDER_CAMERAS * _interpolation(nodes, (driven[:, :2] - corner) / CELL)[0]
    prior, prior_pull = bending + level + under.T @ under, level @ start + UNDER_CAMERAS * under.T @ driven[:, 2]
    blend, inside = _interpolation(nodes, (points[:, :2] - corner) / CELL)
    measured = points[inside, 2]
    for tolerance in TOLERANCES:
        misses = (measured - blend @ heights) / tolerance
        weights = np.exp(-0.5 * np.where(misses > 0, ABOVE * misses, misses) ** 2)
        # A verge dense with points must not count for more than a lane with a few markings.
        weights /= 1 + blend @ (blend.T @ (np.abs(misses) < 3)) / 20
        weighted = blend.T @ sparse.diags_array(weights)
        heights = spsolve((prior + weighted @ blend).tocsc(), prior_pull + weighted @ measured)
    field = np.where(is_node, heights[nodes], np.nan) / CELL
    origin = street.inverse().points(np.array([*corner, 0]))
    grid, axes, start_at = (torch.tensor(x, dtype=torch.float32) for x in (field, street.rotation, origin))
    return Ground(grid, axes, start_at, CELL / street.scale)
