"""3-vectors for the CPU kernels, as tuples of lanes or of plain numbers."""

import numpy as np

from hgs_nerfstudio.kernels.simd import Lanes, gather, inlined, scatter

Vector = tuple[Lanes, Lanes, Lanes]
Matrix = tuple[Vector, Vector, Vector]


@inlined
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def times(a: Vector, factor: Lanes) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def apply(rows: Matrix, a: Vector) -> Vector:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@inlined
def apply_transposed(rows: Matrix, a: Vector) -> Vector:
    return plus(plus(times(rows[0], a[0]), times(rows[1], a[1])), times(rows[2], a[2]))


@inlined
def gather3(table: np.ndarray, rows: tuple, column: int) -> Vector:
    return gather(table, rows, column), gather(table, rows, column + 1), gather(table, rows, column + 2)


@inlined
def scatter3(table: np.ndarray, rows: tuple, column: int, value: Vector) -> None:
    scatter(table, rows, column, value[0])
    scatter(table, rows, column + 1, value[1])
    scatter(table, rows, column + 2, value[2])
