"""The four layouts that keep their poses in COLMAP models. A reader gives None for a folder that is not its own."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.imaging.images import opened
from hgs_nerfstudio.scene.files import ImageFinder, clean_name, content_lines, subfolders
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.colmap_model import PosedImage, find_model, model_file, read_model
from hgs_nerfstudio.scene.scene import CloudFile, Scene


def read_para_lane(root: Path) -> Scene | None:
    clips = {clip: model for clip in subfolders(root) if clip.name.startswith("clip_") and (model := find_model(clip))}
    if not clips:
        return None
    finder = ImageFinder()
    frames = [_para_lane_frame(clip, image, finder) for clip, model in clips.items() for image in read_model(model)]
    clouds = {
        kind: [CloudFile(model / name, clip.name) for clip, model in clips.items() if (model / name).is_file()]
        for kind, name in (("given", "visual_points.ply"), ("lidar", "merged_lidar_pcd.ply"))
    }
    # Which clip trains is settled with the user's choice, in splits.py.
    return Scene(root, "Para-Lane", [], [], frames, 1.0, clouds)


def _para_lane_frame(clip: Path, image: PosedImage, finder: ImageFinder) -> Frame:
    name = image.name.removeprefix("images/")
    folder = PurePosixPath(name).parent.name
    return Frame(
        f"{clip.name}/{name}",
        image.lens.pinhole(image.pose),
        image.lens,
        finder.photo(clip / "images" / name),
        finder.mask(clip / "foreground_labels" / name, clip / "foreground_mask" / name, bright_hides=True),
        traversal=clip.name,
        sensor=PurePosixPath(name).stem,
        timestamp=int(folder) / 1e6 if folder.isdecimal() else None,
    )


def _frames(root: Path, model: Path, loose_size: bool) -> list[Frame]:
    """The frames of a folder with `images`, and perhaps masks in which bright means keep."""
    finder, frames = ImageFinder(), []
    for name, pose, lens, camera_id in read_model(model):
        mars = re.match(r"(trav_\d+)_(channel_\d+)_", name)
        traversal, sensor = mars.groups() if mars else ("", f"camera_{camera_id}")
        mask = finder.mask(root / "dynamic_masks" / name, root / "masks" / name, bright_hides=False)
        sky = finder.mask(root / "sky_masks" / name, bright_hides=False)
        path = finder.photo(root / "images" / name)
        frames.append(Frame(name, lens.pinhole(pose), lens, path, mask, sky, traversal, sensor, loose_size))
    return frames


def _at_file_size(frame: Frame) -> Frame:
    if not frame.path.is_file():
        return frame
    with opened(frame.path) as image:
        is_turned = (image.width > image.height) != (frame.lens.width > frame.lens.height)
        return frame.seen_by(frame.camera.resized(*(image.size[::-1] if is_turned else image.size)))


def _split_by_list(frames: list[Frame], path: Path) -> tuple[list[Frame], list[Frame]]:
    """The frames that a list leaves out, and those that it names."""
    names = [PurePosixPath(clean_name(line)) for _, line in content_lines(path)]
    stems = {spelling.as_posix() for name in names for spelling in (name, name.with_suffix(""))}
    listed = [frame for frame in frames if frame.stem in stems]
    # With no targets found, their photographs would train.
    if not listed:
        found = f"begins with {names[0]}" if names else "is empty"
        raise HgsError(f"{path} {found}, and names no image of the COLMAP model. List one target's name a line.")
    return [frame for frame in frames if frame.stem not in stems], listed


def _given_cloud(model: Path) -> dict[str, list[CloudFile]]:
    path = model_file(model, "points3D")
    return {} if path is None else {"given": [CloudFile(path)]}


def _registered_scale(path: Path, frames: list[Frame]) -> float | None:
    """Metres a unit: how much wider the cameras spread on the map. That needs no rotation, which can be ambiguous."""
    if not path.is_file():
        return None
    with reading(path, "Each line must be a name and three coordinates."):
        records = (line.rsplit(maxsplit=3) for _, line in content_lines(path))
        places = {clean_name(name): (float(x), float(y), float(z)) for name, x, y, z in records}
    pairs = np.array([(places[frame.name], frame.camera.position) for frame in frames if frame.name in places])
    spreads = pairs.var(0).sum(-1) if len(pairs) > 1 else np.zeros(2)
    if not (np.isfinite(spreads).all() and spreads.all()):
        raise HgsError(f"{path} does not give two of the model's images different places. Mend or remove it.")
    return float(np.sqrt(spreads[0] / spreads[1]))


def read_euvs(root: Path) -> Scene | None:
    model = find_model(root)
    if model is None or not (root / "test_set.txt").is_file():
        return None
    if not (root / "images").is_dir():
        raise HgsError(
            f"{root / 'images'} is missing. EUVS settings 1 and 2 ship without images: rebuild the folder from nuPlan "
            "with the benchmark's own script."
        )
    frames = [_at_file_size(frame) for frame in _frames(root, model, loose_size=True)]
    scale = _registered_scale(root / "geo_registration/geo_registration.txt", frames)
    train, targets = _split_by_list(frames, root / "test_set.txt")
    return Scene(root, "EUVS", train, targets, (), scale, _given_cloud(model))


def read_challenge(root: Path) -> Scene | None:
    train_model, test_model = find_model(root / "train"), find_model(root / "test")
    if train_model is None or test_model is None:
        return None
    _, targets = _split_by_list(_frames(root / "test", test_model, loose_size=True), root / "test/test_set.txt")
    names = {frame.name for frame in targets}
    train = [_at_file_size(f) for f in _frames(root / "train", train_model, loose_size=True) if f.name not in names]
    return Scene(root, "challenge", train, targets, clouds=_given_cloud(train_model))


def read_colmap_project(root: Path) -> Scene | None:
    model = find_model(root)
    if model is None:
        return None
    return Scene(root, "COLMAP", _frames(root, model, loose_size=False), [], clouds=_given_cloud(model))
