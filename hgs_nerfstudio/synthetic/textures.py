"""Procedural colours of the generated street. Detail finer than `blur`, a ray's width in metres, fades out."""

from typing import NamedTuple

import numpy as np
from numba import njit

from hgs_nerfstudio.synthetic.furniture import COLOUR, FACADE, FOLIAGE, HALF, MATERIAL, SIGN
from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, ROAD_HALF_WIDTH, SIDE_ROAD_HALF_WIDTH, Terrain, centre_line

Colour = tuple[float, float, float]
_LATTICE = np.random.default_rng(0).uniform(-1, 1, (32, 32, 32)).astype(np.float32)
compiled = njit(cache=True, fastmath=True, error_model="numpy")


class Weather(NamedTuple):
    asphalt: float
    tint: float
    stains: float
    grit: float
    sheen: float
    shadows: float
    blueness: float
    clouds: float

    @staticmethod
    def drawn(seed: int) -> "Weather":
        rng = np.random.default_rng(seed)
        asphalt, stains = rng.uniform(0.33, 0.52), 0.07 * rng.uniform(0.3, 1) ** 2
        shadows, blueness, clouds, grit, sheen = rng.uniform([-0.7, 0.1, 0, 0.02, 0], [0.3, 1, 1, 0.07, 0.25])
        return Weather(asphalt, rng.normal(0.01, 0.015), stains, grit, sheen, shadows, blueness, clouds)


@compiled
def noise(x: float, y: float, z: float) -> float:
    i, j, k = int(np.floor(x)), int(np.floor(y)), int(np.floor(z))
    u, v, w, total = x - i, y - j, z - k, 0.0
    for corner in range(8):
        a, b, c = corner & 1, corner >> 1 & 1, corner >> 2
        share = (u if a else 1 - u) * (v if b else 1 - v) * (w if c else 1 - w)
        # Shearing the lattice with each repeat keeps stereo from matching one copy to another.
        total += share * _LATTICE[(i + a) & 31, (j + b + 7 * ((i + a) >> 5)) & 31, (k + c + 11 * ((j + b) >> 5)) & 31]
    return total


@compiled
def _detail(x: float, y: float, z: float, size: float, blur: float) -> float:
    total = 0.0
    for _ in range(3):
        if size > blur:
            total += noise(x / size, y / size, z / size) * min(1.0, size / blur - 1)
        size /= 2.7
    return total


@compiled
def _tinted(red: float, green: float, blue: float, light: float) -> Colour:
    return red * light, green * light, blue * light


@compiled
def sky_colour(weather: Weather, x: float, y: float, z: float) -> Colour:
    """For a unit direction."""
    cloud = min(1.0, max(0.0, weather.clouds * 2 * _detail(x, y, 3 * z, 0.3, 0.001)))
    blue = weather.blueness * min(1.0, 0.3 + 1.5 * abs(z)) * (1 - cloud)
    return 0.88 - 0.45 * blue, 0.9 - 0.25 * blue, 0.93


@compiled
def ground_colour(terrain: Terrain, weather: Weather, x: float, y: float, blur: float, grazing: float) -> Colour:
    aside, across = abs(y - centre_line(terrain, x)), abs(x - terrain.crossing)
    light = 1 - max(0.0, weather.shadows) * min(1.0, max(0.0, 6 * _detail(x, y, 9.0, 4.0, blur) - 1.5))
    if aside > ROAD_HALF_WIDTH and across > SIDE_ROAD_HALF_WIDTH:
        light *= 1 + 0.25 * _detail(x, y, 5.0, 0.6, blur)
        if 1.8 < aside - ROAD_HALF_WIDTH < 4:
            return _tinted(0.58, 0.54, 0.49, light * (0.75 if x % 0.8 < 0.05 else 1.0))
        return _tinted(0.33, 0.45, 0.18, light)
    is_dash = abs(aside - LANE_WIDTH / 2) < 0.075 and x % 6 < 2.2
    is_edge = abs(aside - 1.5 * LANE_WIDTH) < 0.075 and across > SIDE_ROAD_HALF_WIDTH
    if is_dash or is_edge or (aside > ROAD_HALF_WIDTH and across < 0.075):
        return _tinted(0.88, 0.88, 0.85, light * (1 + 0.05 * _detail(x, y, 3.0, 0.3, blur)))
    light *= 1 + weather.stains * (0.5 * _detail(x, y, 0.0, 0.25, blur) + _detail(x / 6, y, 2.0, 1.5, blur))
    # Chippings stand proud of the road, so a grazing view does not blur them as it would a flat pattern.
    light *= 1 + weather.grit * _detail(x / 2, y, 4.0, 0.03, 0.7 * blur) + weather.sheen * grazing
    return _tinted(1 - weather.tint, 1.0, 1 + weather.tint, light * weather.asphalt)


@compiled
def is_gap(solid: np.ndarray, x: float, y: float, z: float) -> bool:
    """Whether a ray slips between leaves here."""
    if solid[MATERIAL] != FOLIAGE:
        return False
    fine = 6.5 / max(1.0, solid[HALF])
    return noise(x * fine, y * fine, z * fine) + 0.5 * noise(x * 2.6 * fine, y * 2.6 * fine, z * 2.6 * fine) > 0.05


@compiled
def solid_colour(solid: np.ndarray, x: float, y: float, z: float, light: float, blur: float) -> Colour:
    red, green, blue = solid[COLOUR], solid[COLOUR + 1], solid[COLOUR + 2]
    if solid[MATERIAL] == FOLIAGE:
        leaves = _detail(x, y, z + 7, 0.2 * max(1.0, 0.6 * solid[HALF]), blur)
        return _tinted(red * (1 + 0.12 * leaves), green, blue, light * max(0.15, 1 + 0.4 * leaves))
    if solid[MATERIAL] == FACADE and (x + y) % (2 + red) < 1.3 and 1.1 < z % 3 < 2.4:
        return _tinted(0.2, 0.25, 0.3, 1 + 0.6 * _detail(x, y, z, 2.0, blur))
    if solid[MATERIAL] == SIGN and _detail(x, y, z, 0.25, blur) > 0.35:
        return 0.9, 0.9, 0.9
    return _tinted(red, green, blue, light * (1 + 0.1 * _detail(x, y, z, 0.7, blur)))
