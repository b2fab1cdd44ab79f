"""Finding a stored street's photographs again, where its scene has moved or its files have changed extension."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.files import ImageFinder
from hgs_nerfstudio.scene.frame import Frame, Mask
from hgs_nerfstudio.scene.layouts import arrow_log
from hgs_nerfstudio.scene.reader import LAYOUTS, read_layout
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored.recording_json import decode_recording
from hgs_nerfstudio.street.recording import Recording

# In metres: how far a camera may be from where it was, besides what training adjusted.
SAME_PLACE = 0.01


def other_cameras(data: Path) -> HgsError:
    return HgsError(f"The run was trained on other cameras than those in {data}. Give --data its scene, or train anew.")


def folder_of(data: Path) -> Path:
    return data.parent if data.is_file() else data


def _checked_root(recording: Recording, data: Path) -> Path:
    """The scene's folder at or below `data`, which must hold every training camera."""
    if recording.scene.layout not in (layout.NAME for layout in LAYOUTS):
        return folder_of(data)
    scene = read_layout(data, recording.scene.name)
    places: dict[str, list[np.ndarray]] = {}
    for frame in (*scene.frames, *scene.left_out):
        places.setdefault(frame.stem, []).append(recording.from_dataset.points(frame.camera.position))
    tolerance = SAME_PLACE + recording.adjustment.max_metres
    for frame in recording.scene.train:
        if not any(np.linalg.norm(place - frame.camera.position) < tolerance for place in places.get(frame.stem, [])):
            raise other_cameras(data)
    return scene.root


def _with_unpacked_pictures(scene: Scene) -> Scene:
    """A 123D log's lie in the cache or in another dataset. Where they have gone, reading the log finds them again."""
    is_whole = all(frame.path.is_file() for frame in scene.frames)
    if scene.layout != arrow_log.NAME or is_whole or not arrow_log.recognises(scene.root):
        return scene
    paths = {frame.stem: frame.path for frame in arrow_log.read(scene.root).frames}
    return scene.mapped(lambda frame: replace(frame, path=paths.get(frame.stem, frame.path)))


def recording_at(text: str | bytes, trained_root: Path | None, data: Path, generated_masks: Path) -> Recording:
    """A stored recording, with its files in the scene at `data`. Another place than `trained_root` is checked.

    A scene that is not there is no fault until one of its photographs is needed.
    """
    folder = folder_of(data).resolve()
    root = trained_root if trained_root is not None and trained_root.is_relative_to(folder) else None
    if (root is None or not root.exists()) and data.exists():
        root = _checked_root(decode_recording(text, folder, generated_masks), data).resolve()
    recording, finder = decode_recording(text, root or folder, generated_masks), ImageFinder()

    def found(mask: Mask | None) -> Mask | None:
        return mask and mask._replace(path=finder.photo(mask.path))

    def with_files(frame: Frame) -> Frame:
        return replace(frame, path=finder.photo(frame.path), mask=found(frame.mask), sky=found(frame.sky))

    return replace(recording, scene=_with_unpacked_pictures(recording.scene.mapped(with_files)))
