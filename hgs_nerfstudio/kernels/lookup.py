"""Looking up many points in a picture or a height field, on the CPU."""

from typing import Any

import numpy as np

from hgs_nerfstudio.kernels.simd import inlined, serial_kernel

Table = np.ndarray


@inlined
def _applied(matrix: Table, row: int, origin: Table, points: Table, index: int) -> float:
    x, y, z = points[index, 0] - origin[0], points[index, 1] - origin[1], points[index, 2] - origin[2]
    return matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z


@inlined
def _within(value: Any, last: int) -> Any:
    """NaN gives 0."""
    return min(value, np.float32(last)) if value > 0 else np.float32(0)


@serial_kernel
def find_pixels(
    points: Table, origin: Table, matrix: Table, size: tuple[int, int], places: Table, depths: Table, inside: Table
) -> None:
    """As `Camera.pixels_under`."""
    width, height = size
    for index in range(len(points)):
        depths[index] = depth = _applied(matrix, 2, origin, points, index)
        zoom = np.float32(1) / max(depth, np.float32(1e-12))
        x, y = _applied(matrix, 0, origin, points, index) * zoom, _applied(matrix, 1, origin, points, index) * zoom
        inside[index] = (depth > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        places[index] = int(_within(y, height - 1)) * width + int(_within(x, width - 1))


@serial_kernel
def blend_beneath(points: Table, origin: Table, to_cells: Table, values: Table, found: Table) -> None:
    """As `Ground.look_up`."""
    rows, columns = values.shape
    for index in range(len(points)):
        x = _within(_applied(to_cells, 0, origin, points, index), rows - 1)
        y = _within(_applied(to_cells, 1, origin, points, index), columns - 1)
        row, column = min(int(x), rows - 2), min(int(y), columns - 2)
        x, y = x - np.float32(row), y - np.float32(column)
        near = values[row, column] + (values[row, column + 1] - values[row, column]) * y
        far = values[row + 1, column] + (values[row + 1, column + 1] - values[row + 1, column]) * y
        found[index] = near + (far - near) * x
