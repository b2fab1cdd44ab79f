"""Importing: from footage to a folder with images, masks and a transforms.json. A stopped import continues."""

import json
from pathlib import Path

import numpy as np

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.importing.footage import Footage, Picture
from hgs_nerfstudio.importing.keyframes import Keyframes, choose_keyframes
from hgs_nerfstudio.importing.measuring import describe_drive, image_path
from hgs_nerfstudio.importing.posing import pose_keyframes
from hgs_nerfstudio.masking.automatic import motion_masks
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.runtime.outputs import Outputs
from hgs_nerfstudio.scene.generated_masks import FOLDER, MOTION_SUFFIX
from hgs_nerfstudio.scene.layouts import transforms
from hgs_nerfstudio.scene.options import VideoOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.seeding.workspace import workspace_for

# Larger pictures are shrunk to this longer side.
MAX_SIDE = 1920


def import_key(footage: Footage, options: VideoOptions) -> str:
    return storage.digest(footage.digest(), options.video_values())


def _keyframes(footage: Footage, workspace: Path) -> Keyframes:
    """Their pictures are left in the workspace."""

    def keep(picture: Picture) -> None:
        content = images.encoded(images.within(picture.rgb, MAX_SIDE), ".jpg", subsampling=0)
        (workspace / image_path(picture.number)).write_bytes(content)

    path = workspace / "keyframes.npz"
    if path.is_file():
        say("Continuing with the frames that were chosen before")
    else:
        (workspace / image_path(0)).parent.mkdir(exist_ok=True)
        keyframes = choose_keyframes(footage, keep)
        with storage.atomic(path) as draft:
            keyframes.save(draft)
    return Keyframes.load(path)


def _posed(footage: Footage, options: VideoOptions, workspace: Path) -> dict:
    """The workspace's own transforms.json, which has no masks."""
    path = workspace / transforms.NAME
    if not path.is_file():
        keyframes = _keyframes(footage, workspace)
        fit, lens_note = pose_keyframes(footage, keyframes, options.fov)
        storage.write_text(path, json.dumps(describe_drive(keyframes, fit, options, workspace, lens_note)))
    return json.loads(path.read_text())


def _files_of(description: dict, folder: Path) -> list[Path]:
    return [folder / entry[kind] for entry in description["frames"] for kind in ("file_path", "mask_path")]


def _write(description: dict, workspace: Path, folder: Path, key: str, overwrite: bool) -> None:
    scene, listing = read_scene(workspace), folder / transforms.NAME
    frames, masks = scene.train, motion_masks(scene.train, scene)
    for entry, frame in zip(description["frames"], frames, strict=True):
        entry["mask_path"] = f"{FOLDER}/{frame.stem}{MOTION_SUFFIX}"
    outputs = Outputs(folder, dict.fromkeys([listing, *_files_of(description, folder)], key), overwrite)
    if not outputs.is_current(listing):
        # Until the new one is there, the folder must not pass for a scene.
        listing.unlink(missing_ok=True)
    outputs.discard_outdated_companions()
    for entry, frame, mask in zip(description["frames"], frames, masks, strict=True):
        keep = np.logical_not(images.read_bright(mask.path))
        outputs.write(folder / entry["file_path"], frame.path.read_bytes(), [listing])
        # nerfstudio's own methods want masks at their images' size.
        keep = images.resize_mask(keep, (description["w"], description["h"]))
        outputs.write(folder / entry["mask_path"], images.encoded(keep, ".png"), [listing])
    # Runs depend on it.
    with outputs.writing(listing, is_precious=True) as draft:
        draft.write_text(json.dumps(description, indent=1))


def import_footage(footage: Footage, options: VideoOptions, folder: Path, overwrite: bool = False) -> None:
    key, listing = import_key(footage, options), folder / transforms.NAME
    with workspace_for(storage.digest(key, storage.code_digest())) as workspace, storage.owning(folder):
        is_current = Outputs(folder, {listing: key}, overwrite).is_current(listing)
        if not (is_current and all(map(Path.is_file, _files_of(json.loads(listing.read_text()), folder)))):
            _write(_posed(footage, options, workspace), workspace, folder, key, overwrite)
    for note in json.loads(listing.read_text())["assumptions"]:
        say(note)
