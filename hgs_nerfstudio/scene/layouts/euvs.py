"""EUVS: a COLMAP project with a list of targets, and perhaps each camera's place on a map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.scene.files import content_lines
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.held_out import listed_in_file, split_by_lists
from hgs_nerfstudio.scene.layouts import colmap_project
from hgs_nerfstudio.scene.names import clean_name
from hgs_nerfstudio.scene.scene import Scene

NAME = "EUVS"
TARGET_LIST = "test_set.txt"


def recognises(root: Path) -> bool:
    return (root / TARGET_LIST).is_file() and colmap_project.recognises(root)


def _registered_scale(path: Path, frames: Sequence[Frame]) -> float | None:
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


def read(root: Path) -> Scene:
    if colmap_project.images_folder(root) is None:
        raise HgsError(
            f"{root / 'images'} is missing. EUVS settings 1 and 2 ship without images: rebuild the folder from nuPlan "
            "with the benchmark's own script."
        )
    scene = colmap_project.read_unsplit(root, loose_size=True)
    scale = _registered_scale(root / "geo_registration/geo_registration.txt", scene.train)
    split = split_by_lists(scene.train, None, {TARGET_LIST: listed_in_file(scene.train, root / TARGET_LIST)})
    return replace(scene, layout=NAME, train=split.train, targets=split.targets, metres_per_unit=scale)
