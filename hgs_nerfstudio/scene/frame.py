"""One camera of a scene, with the files that belong to it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images


class Lens(NamedTuple):
    """A COLMAP camera model."""

    model: str
    width: int
    height: int
    params: tuple[float, ...]

    def _split(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        one_focal_length = self.model.startswith(("SIMPLE_", "RADIAL"))
        params = (self.params[0], *self.params) if one_focal_length else self.params
        return params[:4], params[4:]

    @property
    def distorts(self) -> bool:
        return "FISHEYE" in self.model or any(self._split()[1])

    def pinhole(self, pose: np.ndarray) -> Camera:
        fx, fy, cx, cy = self._split()[0]
        return Camera(pose, fx, fy, cx, cy, self.width, self.height)


class Mask(NamedTuple):
    path: Path
    bright_hides: bool
    """Whether bright pixels mark the object (or the sky), and not the rest."""


class Photo(NamedTuple):
    rgb: np.ndarray
    """[H, W, 3] uint8"""
    keep: np.ndarray | None
    """[H, W] bool: the pixels that show the static scene. None means all."""


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    """A relative path, unique in its scene."""
    camera: Camera
    """The pinhole that `load` undistorts and resizes the photograph to."""
    lens: Lens
    """The camera that took the file."""
    path: Path
    """The photograph. A target's need not exist."""
    mask: Mask | None = None
    sky: Mask | None = None
    traversal: str = ""
    sensor: str = ""
    loose_size: bool = False
    """Whether the file may be a slightly resized copy of what the lens describes."""
    timestamp: float | None = None
    """In seconds."""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).with_suffix("").as_posix()

    def seen_by(self, camera: Camera) -> "Frame":
        return replace(self, camera=camera)

    def check(self) -> None:
        """Raise if the photograph is missing or does not fit its camera. Reads the header alone."""
        if not self.path.is_file():
            raise HgsError(f"The photograph {self.path} is missing. Restore it, or leave it out with --train.")
        with images.opened(self.path) as image:
            self._needs_turning(image)

    def pixels(self) -> np.ndarray:
        """The file as its lens saw it, with alpha if it has any."""
        with images.opened(self.path) as image:
            return images.to_pixels(ImageOps.exif_transpose(image) if self._needs_turning(image) else image)

    def load(self) -> Photo:
        pixels = self.pixels()
        kept = [] if self.mask is None else [self._clear_of(self.mask)]
        if pixels.shape[2] == 4:
            kept.append(self._fit_mask(pixels[..., 3] > 127))
        elif self.lens.distorts:
            kept.append(self._fit_mask(np.ones(pixels.shape[:2], bool)))
        rgb = images.resize(self._undistort(np.ascontiguousarray(pixels[..., :3])), self.camera.size)
        keep = np.logical_and.reduce(kept) if kept else None
        return Photo(rgb, None if keep is None or keep.all() else keep)

    def load_sky(self) -> np.ndarray | None:
        return None if self.sky is None else self._fit_mask(images.read_bright(self.sky.path) == self.sky.bright_hides)

    def _clear_of(self, mask: Mask) -> np.ndarray:
        return self._fit_mask(images.read_bright(mask.path) != mask.bright_hides)

    def _fit_mask(self, mask: np.ndarray) -> np.ndarray:
        return images.resize_mask(self._undistort(mask.astype(np.uint8) * 255) == 255, self.camera.size)

    def _undistort(self, pixels: np.ndarray) -> np.ndarray:
        if not self.lens.distorts:
            return pixels
        pixels = images.resize(pixels, (self.lens.width, self.lens.height))
        return cv2.remap(pixels, _undistortion_map(self.lens), None, cv2.INTER_LINEAR)

    def _fits(self, width: int, height: int) -> bool:
        if self.loose_size:
            return abs(width * self.lens.height / (height * self.lens.width) - 1) < 0.03
        return (width, height) == (self.lens.width, self.lens.height)

    def _needs_turning(self, image: Image.Image) -> bool:
        """Pose tools differ on EXIF orientation, so the camera's size decides."""
        # A PNG's getexif would decode the whole image in search of a late chunk.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        if orientation in (2, 3, 4):
            raise HgsError(
                f"{self.path} has EXIF orientation {orientation}, which flips it without changing its size, so its "
                "pose could be for either way up. Remove the tag if COLMAP made the poses; else apply it to the pixels."
            )
        if self._fits(*image.size):
            return False
        if orientation in (5, 6, 7, 8) and self._fits(image.height, image.width):
            return True
        raise HgsError(
            f"{self.path} is {image.width}×{image.height}, but its camera is {self.lens.width}×{self.lens.height}. "
            "Use the images that the poses were made from, neither resized nor turned; --downscale-factor shrinks them."
        )


def natural_order(name: str) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def in_order(frames: Iterable[Frame]) -> list[Frame]:
    """By name, with numbers by their value: the order that a camera took them in."""
    return sorted(frames, key=lambda frame: natural_order(frame.name))


@lru_cache(maxsize=8)
def _undistortion_map(lens: Lens) -> np.ndarray:
    """[H, W, 2] for each pixel of the lens's pinhole, where it lies in the file, as OpenCV counts."""
    from hgs_nerfstudio.runtime.colmap import pycolmap

    rays = lens.pinhole(np.eye(4)).rays().reshape(-1, 3).double().numpy()
    pixels = pycolmap.Camera(**lens._asdict()).img_from_cam(rays)
    return np.nan_to_num(pixels - 0.5, nan=-2).reshape(lens.height, lens.width, 2).astype(np.float32)
