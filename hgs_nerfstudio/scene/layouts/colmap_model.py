"""COLMAP's cameras and images, in text or binary.

pycolmap's reader will not do: it needs a points3D file whose tracks are intact, and public datasets ship neither.
"""

import struct
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.colmap import pycolmap
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import content_lines, subfolders
from hgs_nerfstudio.scene.lens import Lens, checked_lens
from hgs_nerfstudio.scene.names import clean_name

REMEDY = "It is damaged or cut short; export the COLMAP model again."


class PosedImage(NamedTuple):
    name: str
    pose: np.ndarray
    lens: Lens
    camera_id: int


class Model(NamedTuple):
    folder: Path
    images: list[PosedImage]
    others: list[PosedImage]
    """Those of the smaller models, each of which has a frame of reference of its own."""


def model_file(folder: Path, part: str) -> Path | None:
    return next((path for path in (folder / f"{part}.bin", folder / f"{part}.txt") if path.is_file()), None)


def find_models(root: Path) -> list[Path]:
    """COLMAP leaves a numbered model for each part of a capture that it could not join to the rest."""
    places = (root / "sparse", root / "colmap/sparse")
    folders = [folder for place in places for folder in (*subfolders(place), place)]
    return [
        folder for folder in folders if (folder in places or folder.name.isdecimal()) and model_file(folder, "images")
    ]


def unpack(file: BinaryIO, layout: str) -> tuple:
    return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))


def _lenses(path: Path) -> Iterator[tuple[int, Lens]]:
    if path.suffix == ".txt":
        for _, line in content_lines(path):
            camera_id, model, width, height, *params = line.split()
            yield int(camera_id), Lens(model, int(width), int(height), tuple(map(float, params)))
        return
    with path.open("rb") as file:
        for _ in range(*unpack(file, "Q")):
            camera_id, model_id, width, height = unpack(file, "IiQQ")
            blank = pycolmap.Camera.create_from_model_id(0, pycolmap.CameraModelId(model_id), 1.0, 1, 1)
            yield camera_id, Lens(blank.model_name, width, height, unpack(file, f"{len(blank.params)}d"))


def _text_records(path: Path) -> Iterator[tuple[str, tuple[float, ...], int]]:
    for number, line in content_lines(path):
        fields = line.split(maxsplit=9)
        # The second line of an image may be empty or absent, so lines are told apart by what they hold.
        if len(tokens := line.split()) % 3 == 0 and tokens[-1].removeprefix("-").isdigit():
            continue
        if len(fields) < 10:
            raise ValueError(f"line {number} has {len(fields)} fields, and an image has 10")
        yield fields[9], tuple(map(float, fields[1:8])), int(fields[8])


def _binary_records(path: Path) -> Iterator[tuple[str, tuple[float, ...], int]]:
    with path.open("rb") as file:
        for _ in range(*unpack(file, "Q")):
            _, *values, camera_id = unpack(file, "I7dI")
            name = b"".join(iter(lambda: unpack(file, "c")[0], b"\0")).decode()
            file.seek(24 * unpack(file, "Q")[0], 1)
            yield name, tuple(values), camera_id


def read_model(folder: Path) -> list[PosedImage]:
    cameras_path, images_path = model_file(folder, "cameras"), model_file(folder, "images")
    if cameras_path is None or images_path is None:
        raise HgsError(f"{folder} needs both cameras and images, as .txt or .bin. Export the COLMAP model again.")
    with reading(cameras_path, REMEDY, struct.error):
        lenses = {camera_id: checked_lens(lens, cameras_path) for camera_id, lens in _lenses(cameras_path)}
    with reading(images_path, REMEDY, struct.error):
        records = list((_text_records if images_path.suffix == ".txt" else _binary_records)(images_path))
    posed: dict[str, PosedImage] = {}
    for written_name, values, camera_id in records:
        name = clean_name(written_name)
        if name.startswith("/") or ".." in PurePosixPath(name).parts or ":" in name[:2]:
            raise HgsError(f"{images_path} names {name}, which is outside the images folder. Make the name relative.")
        if not np.isfinite(values).all() or not any(values[:4]):
            raise HgsError(f"{images_path} gives {name} the pose {values}, which is not valid. Mend or remove it.")
        if camera_id not in lenses:
            raise HgsError(f"{images_path} gives {name} camera {camera_id}, which {cameras_path} lacks. Add it.")
        rotation = quaternions.to_matrix(values[:4]).T
        image = PosedImage(name, pose_from(rotation, -rotation @ values[4:]), lenses[camera_id], camera_id)
        if not np.allclose(posed.setdefault(name, image).pose, image.pose, rtol=0, atol=1e-6):
            raise HgsError(f"{images_path} gives {name} two different poses. Remove one.")
    return list(posed.values())


def read_largest_model(root: Path) -> Model:
    models = {folder: read_model(folder) for folder in find_models(root)}
    largest = max(models, key=lambda folder: len(models[folder]))
    images = models.pop(largest)
    others = [image for smaller in models.values() for image in smaller]
    if left_out := {image.name for image in others} - {image.name for image in images}:
        say(
            f"COLMAP split {root} into {len(models) + 1} models. The largest, {largest}, poses {len(images)} images; "
            f"{len(left_out)} others, such as {min(left_out)}, are left out."
        )
    return Model(largest, images, others)
