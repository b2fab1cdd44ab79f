"""nerfstudio's transforms.json."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry.camera import FLIP_YZ
from hgs_nerfstudio.geometry.poses import pose_from
from hgs_nerfstudio.runtime.storage import write_text
from hgs_nerfstudio.scene.files import ImageFinder, clean_name
from hgs_nerfstudio.scene.frame import Frame, Lens, Mask
from hgs_nerfstudio.scene.layouts.colmap_model import checked_lens
from hgs_nerfstudio.scene.scene import CloudFile, Scene

DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "p1", "p2")


def nerfstudio_lens(model: str, size: tuple[int, int], pinhole: tuple[float, ...], distortion: list[float]) -> Lens:
    """From nerfstudio's model name and coefficients, which come in the order of DISTORTION_KEYS."""
    k1, k2, k3, k4, p1, p2 = distortion
    if model in ("OPENCV_FISHEYE", "FISHEYE"):
        return Lens("OPENCV_FISHEYE", *size, (*pinhole, k1, k2, k3, k4))
    if model not in ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "PERSPECTIVE") or k4:
        raise HgsError(f"{model} cameras{' with k4' if k4 else ''} are not supported. Convert the images to pinhole.")
    return Lens("FULL_OPENCV", *size, (*pinhole, k1, k2, p1, p2, k3, 0.0, 0.0, 0.0))


def names_for(paths: list[Path]) -> list[str]:
    """Each path below the deepest folder that holds them all."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    common = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(common).as_posix() for path in absolute]


def _frame(entry: dict, name: str, source: Path, finder: ImageFinder) -> Frame:
    pinhole = tuple(float(entry[key]) for key in ("fl_x", "fl_y", "cx", "cy"))
    distortion = [
        float(value) for value in entry.get("distortion_params") or (entry.get(k, 0) for k in DISTORTION_KEYS)
    ]
    lens = nerfstudio_lens(entry.get("camera_model", "OPENCV"), (int(entry["w"]), int(entry["h"])), pinhole, distortion)
    matrix = np.array(entry["transform_matrix"], np.float64)[:3] * FLIP_YZ
    camera = checked_lens(lens, source).pinhole(pose_from(matrix[:, :3], matrix[:, 3]))
    if not camera.is_valid():
        raise HgsError(
            f"{source} gives {name} a transform_matrix that is not finite, or is scaled or mirrored. It must be a "
            "rigid camera-to-world pose with x right, y up and z back."
        )
    left, _, right = np.linalg.svd(camera.rotation)
    mask = source.parent / clean_name(entry["mask_path"]) if entry.get("mask_path") else None
    return Frame(
        name,
        camera.at(pose_from(left @ right, camera.position)),
        lens,
        finder.photo(source.parent / clean_name(entry["file_path"])),
        None if mask is None else Mask(finder.photo(mask), bright_hides=False),
        traversal=str(entry.get("traversal", "")),
        sensor=str(entry.get("camera", "")),
        timestamp=None if entry.get("timestamp") is None else float(entry["timestamp"]),
    )


def read_transforms(root: Path, name: str = "transforms.json") -> Scene | None:
    source, finder = root / name, ImageFinder()
    if not source.is_file():
        return None
    remedy = "It needs frames, each with file_path and transform_matrix, and fl_x, fl_y, cx, cy, w and h."
    with reading(source, remedy, TypeError, AttributeError):
        meta = json.loads(source.read_text(encoding="utf-8-sig"))
        entries: dict[str, dict] = {}
        for entry in meta["frames"]:
            if entries.setdefault(clean_name(entry["file_path"]), entry) != entry:
                raise HgsError(f"{source} has two different entries for {entry['file_path']}. Remove one.")
        is_inside = not any(Path(path).anchor or ".." in Path(path).parts for path in entries)
        names = (
            [path.removeprefix("images/") for path in entries] if is_inside else names_for([root / p for p in entries])
        )
        frames = {
            path: _frame(meta | entry, name, source, finder)
            for (path, entry), name in zip(entries.items(), names, strict=True)
        }
        held_out = set(map(clean_name, meta.get("test_filenames") or meta.get("val_filenames") or ()))
        trained = set(map(clean_name, meta.get("train_filenames") or ())) or frames.keys() - held_out
        scale = float(meta["metres_per_unit"]) if "metres_per_unit" in meta else None
        clouds = {"given": [CloudFile(root / meta["ply_file_path"])]} if "ply_file_path" in meta else {}
    return Scene(
        root,
        "transforms.json",
        [frame for path, frame in frames.items() if path in trained],
        [frame for path, frame in frames.items() if path in held_out and path not in trained],
        [frame for path, frame in frames.items() if path not in held_out and path not in trained],
        scale,
        clouds,
    )


def write_transforms(path: Path, frames: Sequence[Frame], metres_per_unit: float, extras: Sequence[dict]) -> None:
    """Describe pinhole frames whose images lie at their names; `extras` adds to each one's entry."""

    def entry(frame: Frame) -> dict:
        camera = frame.camera
        lens = {
            "fl_x": camera.fx,
            "fl_y": camera.fy,
            "cx": camera.cx,
            "cy": camera.cy,
            "w": camera.width,
            "h": camera.height,
        }
        source = {"traversal": frame.traversal, "camera": frame.sensor, "timestamp": frame.timestamp}
        return {"file_path": frame.name, "transform_matrix": (camera.pose * FLIP_YZ).tolist()} | lens | source

    entries = [entry(frame) | extra for frame, extra in zip(frames, extras, strict=True)]
    write_text(
        path, json.dumps({"camera_model": "OPENCV", "metres_per_unit": metres_per_unit, "frames": entries}, indent=1)
    )
