"""What stands along the generated street, as a table of boxes and ellipsoids."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hgs_nerfstudio.synthetic.terrain import LANE_WIDTH, ROAD_HALF_WIDTH, SIDE_ROAD_HALF_WIDTH, Terrain, place

# Columns: a solid's centre, half sizes, turn about z, colour, shape and material.
CENTRE, HALF, YAW, COLOUR, SHAPE, MATERIAL = 0, 3, 6, 7, 10, 11
BOX, ELLIPSOID = 0, 1
STONE, FOLIAGE, FACADE, SIGN, TRAFFIC = range(5)
BEFORE, BEYOND = 40.0, 130.0
Solids = Iterator[list[float]]


def _solid(terrain: Terrain, at: tuple, half: Any, colour: Any, shape: int, material: int) -> list[float]:
    return [*place(terrain, *at), *half, np.arctan(terrain.curve * at[0]), *np.broadcast_to(colour, 3), shape, material]


def _green(rng: np.random.Generator) -> np.ndarray:
    return np.array([rng.uniform(0.55, 0.95), 1, rng.uniform(0.15, 0.55)]) * rng.uniform(0.3, 0.65)


def _tree(terrain: Terrain, rng: np.random.Generator, along: float, left: float, clumps: int) -> Solids:
    trunk, crown, colour = rng.uniform(2, 4), rng.uniform(1.6, 3.2), _green(rng)
    girth = rng.uniform(0.08, 0.2)
    yield _solid(terrain, (along, left, trunk / 2), (girth, girth, trunk), (0.27, 0.23, 0.18), ELLIPSOID, STONE)
    for x, y, z in rng.normal(size=(clumps, 3)).clip(-1.6, 1.6) * crown * 0.5:
        half = rng.uniform(0.7, 1.3, 3) * crown * 1.1 / clumps ** (1 / 3)
        yield _solid(
            terrain, (along + x, left + y, trunk + crown + z), half, colour * rng.uniform(0.8, 1.2), ELLIPSOID, FOLIAGE
        )


def _car(terrain: Terrain, along: float, left: float, colour: Any, material: int) -> Solids:
    yield _solid(terrain, (along, left, 0.6), (2.1, 0.85, 0.35), colour, BOX, material)
    yield _solid(terrain, (along - 0.2, left, 1.15), (1.1, 0.75, 0.25), (0.12, 0.15, 0.18), BOX, material)
    for x, y in ((1.3, 0.8), (1.3, -0.8), (-1.3, 0.8), (-1.3, -0.8)):
        yield _solid(terrain, (along + x, left + y, 0.32), (0.32, 0.14, 0.32), 0.05, ELLIPSOID, material)


def _roadside(terrain: Terrain, rng: np.random.Generator, length: float, side: int) -> Solids:
    def spots(gap: float, clearance: float = 1.0) -> Iterator[float]:
        for along in np.arange(-BEFORE, length + BEYOND, gap) + rng.uniform(0, gap):
            if abs(along - terrain.crossing) > SIDE_ROAD_HALF_WIDTH + clearance:
                yield along

    def out(metres: float) -> float:
        return side * (ROAD_HALF_WIDTH + metres)

    half: Any
    for along in spots(2.0):
        yield _solid(terrain, (along, out(0.1), 0), (0.99, 0.12, 0.14), rng.uniform(0.55, 0.62), BOX, STONE)
    hedge, height, has_hedge = _green(rng), rng.uniform(0.4, 0.8), rng.random() < 0.7
    for along in spots(0.7) if has_hedge else ():
        half = rng.uniform(0.85, 1.15, 3) * (0.8, 0.6, height)
        yield _solid(terrain, (along, out(0.95), 0.25), half, hedge * rng.uniform(0.9, 1.1), ELLIPSOID, FOLIAGE)
    setback = rng.uniform(2, 7)
    for along in spots(rng.uniform(7, 16), 3):
        yield from _tree(terrain, rng, along + rng.normal(), out(setback + rng.uniform(0, 2)), 36)
    for along in spots(9.0, 3):
        half = rng.uniform(0.6, 1.4) * np.ones(3)
        yield _solid(terrain, (along, out(rng.uniform(2.5, 9)), 0.6), half, _green(rng), ELLIPSOID, FOLIAGE)
    for along in spots(19.0):
        tall = rng.uniform(2.5, 7)
        yield _solid(terrain, (along, out(0.5), tall / 2), (0.05, 0.05, tall / 2), 0.6, BOX, STONE)
        half = 0.03, rng.uniform(0.3, 0.8), rng.uniform(0.3, 0.6)
        yield _solid(terrain, (along - 0.1, out(0.5), tall), half, rng.uniform(0.05, 0.9, 3), BOX, SIGN)
    for along in spots(23.0, 4):
        yield from _car(terrain, along, out(rng.uniform(2.8, 6)), rng.uniform(0.1, 0.9, 3), STONE)
    built_up = rng.uniform(0.1, 0.9)
    for along in spots(13.0, 8):
        if rng.random() < built_up:
            half = rng.uniform(4.5, 6.5), 5, rng.uniform(4, 14)
            colour = rng.uniform(0.35, 0.8) * rng.uniform(0.8, 1.15, 3)
            yield _solid(terrain, (along, out(rng.uniform(11, 17)), 0), half, colour, BOX, FACADE)
        else:
            for _ in range(3):
                yield from _tree(terrain, rng, along + rng.uniform(-6, 6), out(rng.uniform(8, 24)), 14)
    for along in spots(7.0, -10):
        yield _solid(
            terrain, (along, out(rng.uniform(42, 50)), 2), rng.uniform(5, 9, 3), _green(rng), ELLIPSOID, FOLIAGE
        )


def fixed_solids(terrain: Terrain, seed: int, length: float) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return np.array([solid for side in (1, -1) for solid in _roadside(terrain, rng, length, side)])


def traffic(terrain: Terrain, seed: int, along: float, own_left: float) -> np.ndarray:
    """A car in each lane but the camera's own, drifting ahead of a camera that has come `along` metres."""
    rng = np.random.default_rng(seed)
    cars: list[list[float]] = []
    for left in (LANE_WIDTH, 0, -LANE_WIDTH):
        ahead, colour = 9 + (rng.uniform(0, 30) + along * rng.uniform(0.2, 0.5)) % 45, rng.uniform(0.1, 0.9, 3)
        if abs(left - own_left) > 2:
            cars += _car(terrain, along + ahead, left, colour, TRAFFIC)
    return np.array(cars)
