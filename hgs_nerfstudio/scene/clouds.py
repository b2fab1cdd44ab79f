"""Point clouds in PLY and in COLMAP's points3D."""

import struct
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyParseError

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.scene.files import content_lines
from hgs_nerfstudio.scene.layouts.colmap_model import unpack

MAX_FILE_BYTES = 4 * 2**30
GREY = 128


def _read_ply(path: Path) -> np.ndarray:
    vertices = PlyData.read(path)["vertex"].data
    table = np.full((len(vertices), 6), GREY, np.float64)
    for column, name in enumerate("xyz"):
        table[:, column] = vertices[name]
    for column, name in enumerate(("red", "green", "blue"), 3):
        if name in vertices.dtype.names:
            values = vertices[name]
            table[:, column] = values * (255 if values.dtype.kind == "f" and values.max(initial=0) <= 1 else 1)
    return table


def _read_binary(path: Path) -> list[tuple]:
    rows = []
    with path.open("rb") as file:
        for _ in range(*unpack(file, "Q")):
            *row, track_length = unpack(file, "8x3d3B8xQ")
            file.seek(8 * track_length, 1)
            rows.append(tuple(row))
    return rows


def read_cloud(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """[N, 3] finite positions in float64, and their uint8 colours: grey where the file has none."""
    with reading(path, "Replace it with a whole point cloud.", PlyParseError, struct.error, MemoryError):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise HgsError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GiB for a point cloud. Thin it.")
        if path.suffix.lower() == ".ply":
            table = _read_ply(path)
        else:
            rows = _read_binary(path) if path.suffix == ".bin" else [x.split()[1:7] for _, x in content_lines(path)]
            table = np.array(rows, np.float64).reshape(len(rows), 6)
    table = table[np.isfinite(table).all(1)]
    return table[:, :3], table[:, 3:].round().clip(0, 255).astype(np.uint8)


def write_ply(path: Path, columns: dict[str, np.ndarray]) -> None:
    """Each key names the properties of its [N, K] array, separated by spaces."""
    fields = [(name, values.dtype) for names, values in columns.items() for name in names.split()]
    rows = np.concatenate([np.ascontiguousarray(values).view(np.uint8) for values in columns.values()], axis=1)
    PlyData([PlyElement.describe(rows.view(fields)[:, 0], "vertex")]).write(path)
