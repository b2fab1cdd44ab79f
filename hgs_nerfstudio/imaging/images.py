"""Image files in and out. In memory an image is [H, W, C]: uint8 as NumPy, or 0 to 1 as a tensor."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.runtime.storage import atomic

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_PIXELS = 64_000_000
HALF_BRIGHT = 127
# A mask with more levels than this is a soft one, and not a map of labels.
MAX_LABELS = 64


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def images_below(folder: Path) -> dict[str, Path]:
    """Every image under a folder, by its relative path without the extension."""
    found: dict[str, Path] = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).with_suffix("")
        is_hidden = any(part.startswith(".") for part in name.parts)
        if is_image(path) and not is_hidden and found.setdefault(name.as_posix(), path) != path:
            raise HgsError(f"{found[name.as_posix()]} and {path} differ in their extension alone. Remove one.")
    return found


def check_size(size: tuple[int, int], source: object) -> None:
    if min(size) < 1 or size[0] * size[1] > MAX_PIXELS:
        raise HgsError(f"{source} is {size[0]}×{size[1]}; the limit is 1 to {MAX_PIXELS:,} pixels. Resize it.")


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    remedy = "Replace it with a whole image file."
    with reading(path, remedy, SyntaxError, Image.DecompressionBombError), Image.open(path) as image:
        check_size(image.size, path)
        yield image


def to_pixels(image: Image.Image) -> np.ndarray:
    """8-bit RGB, with a fourth channel if the image has transparency."""
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey where it must scale.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def brightest(pixels: np.ndarray) -> np.ndarray:
    """Of up to three channels. NumPy's own maximum over so short an axis is ten times slower."""
    return reduce(np.maximum, np.moveaxis(pixels[..., :3], -1, 0))


def read_rgb(path: Path) -> np.ndarray:
    with opened(path) as image:
        return np.ascontiguousarray(to_pixels(image)[..., :3])


def read_bright(path: Path) -> np.ndarray:
    """[H, W] where a mask file is set: bright or labelled, and not transparent."""
    with opened(path) as image:
        is_plain = image.mode in ("1", "L", "I", "I;16") and not image.has_transparency_data
        pixels, is_lossy = np.asarray(image)[..., None] if is_plain else to_pixels(image), image.format == "JPEG"
    values = brightest(pixels)
    levels = np.unique(np.r_[values[:, 0], values[:, 1:][values[:, 1:] != values[:, :-1]]]).clip(0)
    is_dim = levels[-1] <= HALF_BRIGHT
    holds_labels = not is_lossy and len(levels) <= MAX_LABELS and (levels[0] == 0 or is_dim)
    is_set = values > (0 if holds_labels or levels[-1] <= 1 else HALF_BRIGHT)
    return is_set & (pixels[..., 3] > HALF_BRIGHT) if pixels.shape[2] == 4 else is_set


def resize(pixels: np.ndarray, size: tuple[int, int], enlarging: int = cv2.INTER_LINEAR) -> np.ndarray:
    if pixels.shape[1::-1] == size:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else enlarging)


def within(pixels: np.ndarray, longest_side: int) -> np.ndarray:
    factor = min(1, longest_side / max(pixels.shape[:2]))
    return resize(pixels, (max(1, round(factor * pixels.shape[1])), max(1, round(factor * pixels.shape[0]))))


def resize_mask(mask: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """True where everything that a new pixel covers was true."""
    return resize(mask.astype(np.uint8) * 255, size, cv2.INTER_NEAREST_EXACT) == 255


def to_tensor(pixels: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    return torch.from_numpy(pixels).to(device).float().div_(255)


def to_bytes(image: Tensor | np.ndarray) -> np.ndarray:
    return (torch.as_tensor(image).detach().clamp(0, 1) * 255).round().byte().cpu().numpy()


def encoded(pixels: np.ndarray, suffix: str, **options: Any) -> bytes:
    """A file's content. Left to write JPEG or BMP itself, Pillow does not notice a full disk cutting it short."""
    file = io.BytesIO()
    file.name = f"image{suffix}"  # Pillow takes the format from it.
    Image.fromarray(pixels).save(file, None, **{"compress_level": 1, "quality": 95} | options)
    return file.getvalue()


def write_image(path: Path, pixels: np.ndarray) -> None:
    with atomic(path) as draft:
        draft.write_bytes(encoded(pixels, path.suffix))


def decoded(content: bytes) -> np.ndarray:
    """The pixels of what `encoded` gave."""
    return np.array(Image.open(io.BytesIO(content)))
