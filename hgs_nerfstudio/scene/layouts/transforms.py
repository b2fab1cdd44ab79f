"""transforms.json, as nerfstudio and instant-ngp write it, and Blender's file for each split."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry.camera import flip_axes
from hgs_nerfstudio.geometry.poses import nearest_rigid
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.files import ImageFinder, read_json
from hgs_nerfstudio.scene.frame import Frame, Mask
from hgs_nerfstudio.scene.held_out import listed, split_by_lists
from hgs_nerfstudio.scene.layouts.transforms_lens import lens_of, spelt
from hgs_nerfstudio.scene.lens import checked_lens
from hgs_nerfstudio.scene.names import as_seconds, clean_name, names_for
from hgs_nerfstudio.scene.scene import CloudFile, Scene

NAME = "transforms.json"
SPLIT_FILES = {split: f"transforms_{split}.json" for split in ("train", "val", "test")}
HELD_OUT_KEYS = ("test_filenames", "val_filenames", "eval_filenames")
REMEDY = "It needs frames, each with file_path and transform_matrix, and fl_x or camera_angle_x."


class Entry(NamedTuple):
    source: Path
    shared: dict
    """What its file says for every frame."""
    own: dict


def recognises(root: Path) -> bool:
    return (root / NAME).is_file() or (root / SPLIT_FILES["train"]).is_file()


def _entries(source: Path) -> dict[str, Entry]:
    """By their file_path."""
    entries: dict[str, Entry] = {}
    with reading(source, REMEDY, TypeError, AttributeError):
        shared = read_json(source, REMEDY)
        for own in shared.pop("frames"):
            if entries.setdefault(clean_name(own["file_path"]), Entry(source, shared, own)).own != own:
                raise HgsError(f"{source} has two different entries for {own['file_path']}. Remove one.")
    if not entries:
        raise HgsError(f"{source} has no frames. {REMEDY}")
    return entries


def _stated_size(entry: Entry) -> tuple[int, int] | None:
    fields = entry.shared | entry.own
    return (round(float(fields["w"])), round(float(fields["h"]))) if "w" in fields and "h" in fields else None


def _file_size(photographs: Sequence[Path]) -> tuple[int, int]:
    """That of the first that exists."""
    path = next(filter(Path.is_file, photographs), None)
    if path is None:
        raise ValueError(f"it gives no w and h, and {photographs[0]} is not there to measure")
    with images.opened(path) as image:
        return image.size


def _frame(entry: Entry, name: str, photograph: Path, size: tuple[int, int], finder: ImageFinder) -> Frame:
    source, fields = entry.source, entry.shared | entry.own
    lens = checked_lens(lens_of(entry.own, entry.shared, size), source)
    matrix = np.array(fields["transform_matrix"], np.float64)
    if matrix.shape not in ((4, 4), (3, 4)):
        raise ValueError(f"the transform_matrix of {name} is not 4×4")
    camera = lens.pinhole(flip_axes(matrix))
    if fault := camera.fault():
        raise HgsError(
            f"In {source}, the camera of {name} {fault}. A transform_matrix is a rigid camera-to-world pose, row by "
            "row, with x right, y up and z back."
        )
    mask = finder.photo(source.parent / clean_name(fields["mask_path"])) if fields.get("mask_path") else None
    return Frame(
        name,
        camera.at(nearest_rigid(camera.pose)),
        lens,
        photograph,
        None if mask is None else Mask(mask, bright_hides=False),
        traversal=str(fields.get("traversal", "")),
        label=str(fields.get("camera", "")),
        timestamp=math.nan if fields.get("timestamp") is None else as_seconds(float(fields["timestamp"])),
    )


def _frames(entries: dict[str, Entry], root: Path) -> dict[str, Frame]:
    finder, frames = ImageFinder(), {}
    is_inside = not any(Path(path).anchor or ".." in Path(path).parts for path in entries)
    names = [path.removeprefix("images/") for path in entries] if is_inside else names_for([root / p for p in entries])
    photographs = [finder.photo(root / path) for path in entries]
    any_photograph = next(filter(Path.is_file, photographs), photographs[0])
    for (path, entry), name, photograph in zip(entries.items(), names, photographs, strict=True):
        with reading(entry.source, REMEDY, TypeError, AttributeError):
            size = _stated_size(entry) or _file_size([photograph, any_photograph])
            frames[path] = _frame(entry, name, photograph, size, finder)
    return frames


def read_files(main: Path, held_out_files: Sequence[Path] = ()) -> Scene:
    """`main` describes the scene, and each of the others more frames that must not train."""
    root, entries = main.parent, _entries(main)
    held_out_entries = {source: _entries(source) for source in held_out_files}
    by_path = _frames({path: entry for x in (*held_out_entries.values(), entries) for path, entry in x.items()}, root)
    frames, shared = list(by_path.values()), next(iter(entries.values())).shared
    with reading(main, REMEDY, TypeError, AttributeError):
        lists = {
            key: listed(frames, shared[key], f"{key} in {main}")
            for key in ("train_filenames", *HELD_OUT_KEYS)
            if shared.get(key)
        }
        scale = float(shared["metres_per_unit"]) if "metres_per_unit" in shared else None
        clouds = {"given": [CloudFile(root / clean_name(shared["ply_file_path"]))]} if "ply_file_path" in shared else {}
    train_list = lists.pop("train_filenames", [by_path[path] for path in entries] if held_out_files else None)
    lists |= {str(source): [by_path[path] for path in paths] for source, paths in held_out_entries.items()}
    return Scene(root, NAME, *split_by_lists(frames, train_list, lists), scale, clouds)


def read(root: Path) -> Scene:
    main = root / NAME if (root / NAME).is_file() else root / SPLIT_FILES["train"]
    held_out = [root / SPLIT_FILES[split] for split in ("val", "test")]
    return read_files(main, list(filter(Path.is_file, held_out)))


def describe(frames: Sequence[Frame], metres_per_unit: float, extras: Sequence[dict]) -> str:
    """The transforms.json of rendered frames whose images lie at their names; `extras` adds to each one's entry."""

    def entry(frame: Frame) -> dict:
        camera = frame.camera
        return {
            "file_path": frame.name,
            "transform_matrix": flip_axes(camera.pose).tolist(),
            "fl_x": camera.fx,
            "fl_y": camera.fy,
            "cx": camera.cx,
            "cy": camera.cy,
            "w": camera.width,
            "h": camera.height,
            "traversal": frame.traversal,
            "camera": frame.sensor,
            "timestamp": frame.timestamp,
        } | (spelt(frame.lens, frame.turns) if frame.is_distorted else {})

    entries = [entry(frame) | extra for frame, extra in zip(frames, extras, strict=True)]
    return json.dumps({"camera_model": "OPENCV", "metres_per_unit": metres_per_unit, "frames": entries}, indent=1)
