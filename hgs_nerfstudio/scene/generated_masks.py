"""The masks that we make. They are named after their photograph's content, so it may move or be renamed.

They are made into the cache, and whatever must outlast the cache keeps copies of its own.
"""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.frame import Frame, Mask

# Those of `hgs masks`, and the rougher ones that come of motion alone.
SUFFIXES, MOTION_SUFFIX = (".moving.png", ".sky.png"), ".motion.png"
ALL_SUFFIXES = (*SUFFIXES, MOTION_SUFFIX)
# What a run or a batch job calls the folder of its copies.
FOLDER = "masks"


def cached_masks() -> Path:
    return storage.cache_folder() / FOLDER


def name_for(photograph: Path) -> str:
    return storage.file_digest(photograph)[:32]


def mask_paths(photograph: Path, folder: Path) -> list[Path]:
    """Of its movable objects and of its sky. Bright marks the thing in both."""
    name = name_for(photograph)
    return [folder / f"{name}{suffix}" for suffix in SUFFIXES]


def is_generated(mask: Mask) -> bool:
    return mask.path.name.endswith(ALL_SUFFIXES) and mask.path.parent.name == FOLDER


def with_generated_masks(frames: Sequence[Frame], folder: Path | None = None) -> list[Frame]:
    """From `folder`, or else from the cache. A scene's own masks come first, unless importing made them."""
    folder = folder or cached_masks()

    def found(frame: Frame) -> Frame:
        own = None if frame.mask is None or is_generated(frame.mask) else frame.mask
        if (own and frame.sky) or not frame.path.is_file():
            return frame
        paths = mask_paths(frame.path, folder)
        moving, sky = (Mask(path, bright_hides=True) if path.is_file() else None for path in paths)
        return replace(frame, mask=own or moving or frame.mask, sky=frame.sky or sky)

    return list(map(found, frames) if any(folder.glob("*.png")) else frames)


def keep_generated_masks(frames: Iterable[Frame], folder: Path) -> None:
    """Make `folder` hold the generated masks that these frames use, and no others."""
    masks = (mask for frame in frames for mask in (frame.mask, frame.sky) if mask and is_generated(mask))
    sources = {mask.path.name: mask.path for mask in masks}
    with storage.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for path in (path for suffix in ALL_SUFFIXES for path in folder.glob(f"*{suffix}")):
            if path.name not in sources:
                path.unlink()
    for name, source in sources.items():
        if source != folder / name:
            with storage.atomic(folder / name) as draft:
                shutil.copyfile(source, draft)
