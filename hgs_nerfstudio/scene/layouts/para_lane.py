"""Para-Lane: a folder for each lane's clip, each with a COLMAP model, all in one metric frame."""

from pathlib import Path, PurePosixPath

from hgs_nerfstudio.scene.files import ImageFinder, subfolders
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.colmap_model import PosedImage, find_models, read_largest_model
from hgs_nerfstudio.scene.scene import CloudFile, Scene

NAME = "Para-Lane"
CLOUD_FILES = {"given": "visual_points.ply", "lidar": "merged_lidar_pcd.ply"}


def _clips(root: Path) -> list[Path]:
    return [folder for folder in subfolders(root) if folder.name.startswith("clip_") and find_models(folder)]


def recognises(root: Path) -> bool:
    return bool(_clips(root))


def _frame(clip: Path, image: PosedImage, finder: ImageFinder) -> Frame:
    name = PurePosixPath(image.name.removeprefix("images/"))
    microseconds = name.parent.name if name.parent.name.isdecimal() else "nan"
    # Clips that people make in this layout may have a file for each instant, in place of a folder.
    sensor = name.stem if name.parent.name.isdecimal() else ""
    return Frame(
        f"{clip.name}/{name}",
        image.lens.pinhole(image.pose),
        image.lens,
        finder.photo(clip / "images" / name),
        finder.mask(clip / "foreground_labels" / name, clip / "foreground_mask" / name, bright_hides=True),
        traversal=clip.name,
        sensor=sensor,
        label=name.stem,
        timestamp=float(microseconds) / 1e6,
    )


def read(root: Path) -> Scene:
    finder, frames, left_out = ImageFinder(), [], []
    clouds: dict[str, list[CloudFile]] = {kind: [] for kind in CLOUD_FILES}
    for clip in _clips(root):
        model = read_largest_model(clip)
        frames += [_frame(clip, image, finder) for image in model.images]
        left_out += [_frame(clip, image, finder) for image in model.others]
        for kind, name in CLOUD_FILES.items():
            if (model.folder / name).is_file():
                clouds[kind].append(CloudFile(model.folder / name, clip.name))
    # Which clip trains is settled with the user's choice, in splits.py.
    return Scene(root, NAME, [], [], frames, 1.0, clouds, left_out)
