"""A ray caster for the generated street: exact solids, and a march along each ray to the ground."""

import numpy as np
from numba import njit, prange

from hgs_nerfstudio.synthetic.furniture import BOX, CENTRE, HALF, MATERIAL, SHAPE, TRAFFIC, YAW
from hgs_nerfstudio.synthetic.terrain import HILL_LENGTH, Terrain, ground_height
from hgs_nerfstudio.synthetic.textures import Weather, compiled, ground_colour, is_gap, sky_colour, solid_colour

HORIZON = 400.0
Vector = tuple[float, float, float]


@compiled
def _turned(solid: np.ndarray, cosine: float, sine: float, x: float, y: float, z: float) -> Vector:
    """A vector in the frame where the solid is a unit ball or cube."""
    return (cosine * x + sine * y) / solid[HALF], (cosine * y - sine * x) / solid[HALF + 1], z / solid[HALF + 2]


@compiled
def _crossing(is_box: bool, start: Vector, step: Vector) -> tuple[float, float]:
    """Where a ray enters and leaves the unit cube or ball; the second is the smaller if it misses."""
    if is_box:
        enter, leave = -1e9, 1e9
        for axis in range(3):
            inverse = 1 / (step[axis] + 1e-12)
            enter = max(enter, -start[axis] * inverse - abs(inverse))
            leave = min(leave, -start[axis] * inverse + abs(inverse))
        return enter, leave
    a = step[0] ** 2 + step[1] ** 2 + step[2] ** 2
    b = start[0] * step[0] + start[1] * step[1] + start[2] * step[2]
    square = b * b - a * (start[0] ** 2 + start[1] ** 2 + start[2] ** 2 - 1)
    return (1.0, 0.0) if square < 0 else ((-b - np.sqrt(square)) / a, (-b + np.sqrt(square)) / a)


@compiled
def _to_ground(terrain: Terrain, origin: np.ndarray, ray: np.ndarray, limit: float) -> float:
    before, depth, clearance = 0.0, 0.0, origin[2] - ground_height(terrain, origin[0], origin[1])
    top = abs(terrain.climb) * HILL_LENGTH
    closing = max(1e-3, abs(terrain.climb) + abs(terrain.camber) - ray[2])
    while terrain.has_ground and depth < min(limit, HORIZON) and (ray[2] < 0 or origin[2] + depth * ray[2] < top):
        before, depth, was = depth, depth + max(clearance / closing, 0.02 * depth + 0.01), clearance
        clearance = (
            origin[2] + depth * ray[2] - ground_height(terrain, origin[0] + depth * ray[0], origin[1] + depth * ray[1])
        )
        if clearance < 0:
            return before + (depth - before) * was / (was - clearance)
    return 1e9


@compiled
def _hit_solids(row: int, origin: np.ndarray, rays: np.ndarray, solids: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each ray of an image row: its depth, the solid that it meets or −1, and the light there."""
    hits = np.empty((rays.shape[1], 3))
    hits[:, 0], hits[:, 1] = 1e9, -1
    for index in range(len(solids)):
        if not boxes[index, 1] <= row < boxes[index, 3]:
            continue
        solid = solids[index]
        cosine, sine, is_box = np.cos(solid[YAW]), np.sin(solid[YAW]), solid[SHAPE] == BOX
        start = _turned(
            solid, cosine, sine, origin[0] - solid[CENTRE], origin[1] - solid[CENTRE + 1], origin[2] - solid[CENTRE + 2]
        )
        for column in range(boxes[index, 0], boxes[index, 2]):
            x, y, z = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
            step = _turned(solid, cosine, sine, x, y, z)
            enter, leave = _crossing(is_box, start, step)
            for depth, shade in ((enter, 1.0), (leave, 0.65)):
                is_nearest = enter < leave and 0.05 < depth < hits[column, 0]
                if is_nearest and not is_gap(
                    solid, origin[0] + depth * x, origin[1] + depth * y, origin[2] + depth * z
                ):
                    along, up = start[0] + depth * step[0], start[2] + depth * step[2]
                    light = 0.85 + 0.2 * (up > 0.999) + 0.12 * (abs(along) > 0.999) if is_box else 0.9 + 0.3 * up
                    hits[column, 0], hits[column, 1], hits[column, 2] = depth, index, light * shade
    return hits


@njit(cache=True, parallel=True)
def cast(
    terrain: Terrain, weather: Weather, origin: np.ndarray, rays: np.ndarray, solids: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """[H, W, 5]: colour, depth (0 for sky) and 1 on traffic. `boxes` bound the solids in pixels: x0, y0, x1, y1."""
    image = np.zeros((rays.shape[0], rays.shape[1], 5), np.float32)
    ray_width = np.linalg.norm(rays[0, 1] - rays[0, 0])
    for row in prange(len(rays)):
        _shade_row(
            row, terrain, weather, origin, rays, solids, _hit_solids(row, origin, rays, solids, boxes), ray_width, image
        )
    return image


@compiled
def _shade_row(
    row: int,
    terrain: Terrain,
    weather: Weather,
    origin: np.ndarray,
    rays: np.ndarray,
    solids: np.ndarray,
    hits: np.ndarray,
    ray_width: float,
    image: np.ndarray,
) -> None:
    for column in range(len(hits)):
        ray, pixel = rays[row, column], image[row, column]
        depth = min(hits[column, 0], _to_ground(terrain, origin, ray, hits[column, 0]))
        x, y, z = origin[0] + depth * ray[0], origin[1] + depth * ray[1], origin[2] + depth * ray[2]
        if depth > 1e8:
            length, depth = np.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2), 0.0
            colour = sky_colour(weather, ray[0] / length, ray[1] / length, ray[2] / length)
        elif depth < hits[column, 0]:
            blur = depth * ray_width * max(1.0, depth / 6)
            colour = ground_colour(terrain, weather, x, y, blur, depth / (depth + 15))
        else:
            solid = solids[int(hits[column, 1])]
            colour = solid_colour(solid, x, y, z, hits[column, 2], depth * ray_width)
            pixel[4] = solid[MATERIAL] == TRAFFIC
        pixel[0], pixel[1], pixel[2], pixel[3] = colour[0], colour[1], colour[2], depth
