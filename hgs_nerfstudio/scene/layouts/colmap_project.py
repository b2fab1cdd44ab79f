"""A COLMAP project: a model, `images`, and perhaps masks in which black moves. EUVS and the challenge build on it."""

import re
from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.imaging.images import is_image
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.files import ImageFinder, with_reduced_copies
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.held_out import listed_in_file, split_by_lists
from hgs_nerfstudio.scene.layouts.colmap_model import PosedImage, find_models, model_file, read_largest_model
from hgs_nerfstudio.scene.scene import CloudFile, Scene

NAME = "COLMAP"
# The lists that nerfstudio's own COLMAP parser reads.
TRAIN_LIST, HELD_OUT_LISTS = "train_list.txt", ("test_list.txt", "val_list.txt", "validation_list.txt")


def recognises(root: Path) -> bool:
    return bool(find_models(root))


def images_folder(root: Path) -> Path | None:
    return next(filter(Path.is_dir, with_reduced_copies(root / "images")), None)


def _frame(root: Path, image: PosedImage, finder: ImageFinder, loose_size: bool) -> Frame:
    name = image.name
    # MARS, which EUVS draws on, names its images by traversal and channel.
    mars = re.match(r"(trav_\d+)_(channel_\d+)_", name)
    traversal, sensor = mars.groups() if mars else ("", "")
    return Frame(
        name,
        image.lens.pinhole(image.pose),
        image.lens,
        finder.photo(root / "images" / name),
        finder.mask(root / "dynamic_masks" / name, root / "masks" / name, bright_hides=False),
        finder.mask(root / "sky_masks" / name, bright_hides=False),
        traversal,
        sensor,
        label=sensor or f"camera_{image.camera_id}",
        loose_size=loose_size,
    )


def read_unsplit(root: Path, loose_size: bool) -> Scene:
    """With every frame under `train`."""
    model, finder = read_largest_model(root), ImageFinder()
    frames, others = ([_frame(root, image, finder, loose_size) for image in x] for x in (model.images, model.others))
    points = model_file(model.folder, "points3D")
    return Scene(
        root, NAME, frames, [], clouds={} if points is None else {"given": [CloudFile(points)]}, left_out=others
    )


def _count_unposed(scene: Scene) -> None:
    folder = images_folder(scene.root)
    known = {frame.path for frame in (*scene.train, *scene.left_out)}
    unposed = [path for path in (folder.rglob("*") if folder else ()) if is_image(path) and path not in known]
    if unposed:
        say(f"{len(unposed)} images, such as {min(unposed)}, have no pose in the COLMAP model and are left out.")


def read(root: Path) -> Scene:
    scene = read_unsplit(root, loose_size=False)
    _count_unposed(scene)
    paths = [root / name for name in (TRAIN_LIST, *HELD_OUT_LISTS)]
    lists = {str(path): listed_in_file(scene.train, path) for path in paths if path.is_file() and path.stat().st_size}
    train_list = lists.pop(str(root / TRAIN_LIST), None)
    train, targets, spare = split_by_lists(scene.train, train_list, lists)
    return replace(scene, train=train, targets=targets, spare=spare)
