"""Generated masks live in the cache under their photograph's content, so training finds them wherever the data goes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.frame import Frame, Mask


def mask_paths(photograph: Path) -> tuple[Path, Path]:
    """Of its movable objects and of its sky. Bright marks the thing in both."""
    folder, name = storage.cache_folder() / "masks", storage.file_digest(photograph)[:32]
    return folder / f"{name}.moving.png", folder / f"{name}.sky.png"


def with_generated_masks(frames: Sequence[Frame]) -> list[Frame]:
    """A scene's own masks come first."""

    def found(frame: Frame) -> Frame:
        if (frame.mask and frame.sky) or not frame.path.is_file():
            return frame
        moving, sky = (Mask(path, bright_hides=True) if path.is_file() else None for path in mask_paths(frame.path))
        return replace(frame, mask=frame.mask or moving, sky=frame.sky or sky)

    return list(map(found, frames) if (storage.cache_folder() / "masks").is_dir() else frames)
