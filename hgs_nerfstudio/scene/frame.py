"""One camera of a scene at one instant, with the files that belong to it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.vehicle import Vehicle, offset_vehicle, remounted
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.scene.names import natural_order, without_extension

# EXIF orientations that flip a picture within its size, and those that swap its sides.
FLIPPING_TAGS, SWAPPING_TAGS = (2, 3, 4), (5, 6, 7, 8)
# The anticlockwise quarter turns that a tag asks for.
TURNS_BY_TAG = {8: 1, 6: 3}
# A resized copy's sides are each within this many pixels of exact, or with `loose_size`, its shape within this share.
ROUNDING_PIXELS, LOOSE_SHAPE = 1.0, 0.03
UNKNOWN_VEHICLE = Vehicle(np.full((4, 4), np.nan), math.nan)


class Mask(NamedTuple):
    path: Path
    bright_hides: bool
    """Whether bright pixels mark the object (or the sky), and not the rest."""


class Photo(NamedTuple):
    rgb: np.ndarray
    """[H, W, 3] uint8"""
    keep: np.ndarray | None
    """[H, W] bool: the pixels that show the static scene. None means all."""


class Header(NamedTuple):
    """What a photograph's file says without being decoded."""

    size: tuple[int, int]
    """With the sides as its lens has them."""
    is_swapped: bool
    """Whether its pose is for the picture after EXIF has turned it, and not for the stored pixels."""
    turns: int
    """The quarter turns that would stand its lens's picture upright."""


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    """A relative path, unique in its scene."""
    camera: Camera
    """The pinhole that `load` undistorts, turns and resizes the photograph to."""
    lens: Lens
    """The camera that took the file."""
    path: Path
    """The photograph. A target's need not exist."""
    mask: Mask | None = None
    sky: Mask | None = None
    traversal: str = ""
    sensor: str = ""
    """Which of the vehicle's cameras took it."""
    label: str = ""
    """What the scene's files call its camera. COLMAP's ids, for one, need not tell one sensor from another."""
    loose_size: bool = False
    """Whether the file's shape may differ a little from the lens's."""
    turns: int = 0
    """Anticlockwise quarter turns from the lens's picture to the camera's, which is upright."""
    timestamp: float = math.nan
    """In seconds. It and the vehicle are known for every frame that a reader returns."""
    vehicle: Vehicle = UNKNOWN_VEHICLE
    time: float | None = None
    """In a trained street: the seconds from its first training frame. None if its traffic was never recorded."""
    keeps_lens: bool = False
    """Whether it is rendered with its lens's distortion, and not as its pinhole."""

    @property
    def is_distorted(self) -> bool:
        return self.keeps_lens and self.lens.distorts

    def through_its_lens(self) -> "Frame":
        return replace(self, keeps_lens=True)

    @property
    def stem(self) -> str:
        return without_extension(self.name)

    def seen_by(self, camera: Camera) -> "Frame":
        return replace(self, camera=camera)

    def shrunk(self, factor: float) -> "Frame":
        return self if factor == 1 else self.seen_by(self.camera.shrunk(factor))

    def turned(self, quarters: int) -> "Frame":
        return replace(self, camera=self.camera.turned(quarters), turns=(self.turns + quarters) % 4)

    def transformed(self, change: Similarity) -> "Frame":
        return replace(self, camera=change.camera(self.camera), vehicle=change.vehicle(self.vehicle))

    def moved(self, offset: Offset) -> "Frame":
        """As another vehicle would take it. The world must be in metres."""
        vehicle = offset_vehicle(self.vehicle, offset)
        return replace(self, camera=remounted(self.camera, self.vehicle, vehicle), vehicle=vehicle)

    def at_size(self, size: tuple[int, int]) -> "Frame":
        """With as many pixels as a file of this size, whose sides are as the lens has them."""
        return self.seen_by(self.camera.resized(*(size[::-1] if self.turns % 2 else size)))

    def whole(self, longest_side: float = math.inf) -> "Frame":
        """With its file's own pixels, however it has been shrunk, as far as this many a side."""
        with self._opened() as image:
            frame = self.at_size(self._header_of(image).size)
        return frame.seen_by(frame.camera.within(longest_side))

    def header(self) -> Header:
        """Raises if the photograph is missing or does not fit its camera."""
        with self._opened("leave it out with --train") as image:
            return self._header_of(image)

    def pixels(self) -> np.ndarray:
        """The file as its lens saw it, with alpha if it has any."""
        with self._opened() as image:
            return images.to_pixels(ImageOps.exif_transpose(image) if self._header_of(image).is_swapped else image)

    def load(self) -> Photo:
        pixels = self.pixels()
        kept = [] if self.mask is None else [self._fit_mask(self._read_mask(self.mask) != self.mask.bright_hides)]
        if pixels.shape[2] == 4:
            kept.append(self._fit_mask(pixels[..., 3] > images.HALF_BRIGHT))
        elif self.lens.distorts:
            kept.append(self._fit_mask(np.ones(pixels.shape[:2], bool)))
        rgb = images.resize(self._straightened(pixels[..., :3]), self.camera.size)
        keep = np.logical_and.reduce(kept) if kept else None
        return Photo(rgb, None if keep is None or keep.all() else keep)

    def load_sky(self) -> np.ndarray | None:
        return None if self.sky is None else self._fit_mask(self._read_mask(self.sky) == self.sky.bright_hides)

    def as_photographed(self, mask: np.ndarray) -> np.ndarray:
        """A mask of the camera's picture, at any size, as the lens would have seen it."""
        return self.lens.distort(np.ascontiguousarray(np.rot90(mask, -self.turns), np.uint8)) > 0

    def _opened(self, remedy: str = "give --data its scene's new place") -> AbstractContextManager[Image.Image]:
        if not self.path.is_file():
            raise HgsError(f"The photograph {self.path} is missing. Restore it, or {remedy}.")
        return images.opened(self.path)

    def _read_mask(self, mask: Mask) -> np.ndarray:
        """As the lens saw it. A tool that heeds EXIF draws its masks upright."""
        bright = images.read_bright(mask.path)
        is_drawn_upright = (bright.shape[1] - bright.shape[0]) * (self.lens.width - self.lens.height) < 0
        return np.rot90(bright, -self.turns) if is_drawn_upright else bright

    def _fit_mask(self, mask: np.ndarray) -> np.ndarray:
        return images.resize_mask(self._straightened(mask.astype(np.uint8) * 255) == 255, self.camera.size)

    def _straightened(self, pixels: np.ndarray) -> np.ndarray:
        undistorted = self.lens.undistort(np.ascontiguousarray(pixels))
        return np.ascontiguousarray(np.rot90(undistorted, self.turns))

    def _has_lens_shape(self, width: int, height: int) -> bool:
        tolerance = max(ROUNDING_PIXELS * (1 / width + 1 / height), LOOSE_SHAPE * self.loose_size)
        return abs(width * self.lens.height / (height * self.lens.width) - 1) < tolerance

    def _header_of(self, image: Image.Image) -> Header:
        """Pose tools differ on EXIF orientation, so the camera's shape decides."""
        # A PNG's getexif would decode the whole image in search of a late chunk.
        tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        if tag in FLIPPING_TAGS:
            raise HgsError(
                f"{self.path} has EXIF orientation {tag}, which flips it without changing its size, so its "
                "pose could be for either way up. Remove the tag if COLMAP made the poses; else apply it to the pixels."
            )
        if self._has_lens_shape(*image.size):
            return Header(image.size, is_swapped=False, turns=TURNS_BY_TAG.get(tag, 0))
        if tag in SWAPPING_TAGS and self._has_lens_shape(image.height, image.width):
            return Header(image.size[::-1], is_swapped=True, turns=0)
        raise HgsError(
            f"{self.path} is {image.width}×{image.height}, but its camera is {self.lens.width}×{self.lens.height}, "
            "which is another shape. Use the images that the poses were made from, neither cropped nor turned."
        )


def cameras_of(frames: Iterable[Frame]) -> list[Camera]:
    return [frame.camera for frame in frames]


def by_name(frames: Iterable[Frame]) -> list[Frame]:
    """With numbers by their value."""
    return sorted(frames, key=lambda frame: natural_order(frame.name))


def by_time(frames: Iterable[Frame]) -> list[Frame]:
    """By name, where times are equal or not yet known."""
    named = by_name(frames)
    is_clocked = not any(math.isnan(frame.timestamp) for frame in named)
    return sorted(named, key=lambda frame: frame.timestamp) if is_clocked else named


def series_of(frames: Iterable[Frame]) -> dict[tuple[str, str], list[Frame]]:
    """What each sensor took on each traversal, in the order that it took them."""
    series = defaultdict(list)
    for frame in frames:
        series[frame.traversal, frame.sensor].append(frame)
    return {key: by_time(members) for key, members in series.items()}


def front_series(frames: Iterable[Frame]) -> list[Frame]:
    """Of the camera that looks most nearly ahead, on its longest traversal."""

    def merit(series: list[Frame]) -> tuple[float, int]:
        return round(float(series[0].camera.rotation[:, 2] @ series[0].vehicle.heading), 1), len(series)

    return max(series_of(frames).values(), key=merit)


def instants_of(frames: Iterable[Frame]) -> list[Frame]:
    """The frames of each traversal's front camera."""
    traversals = defaultdict(list)
    for frame in frames:
        traversals[frame.traversal].append(frame)
    return [frame for own in traversals.values() for frame in front_series(own)]
