"""A video's lens as two numbers: all that driving past things can tell of it."""

from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.bundle import barrel_shrinkage
from hgs_nerfstudio.geometry.poses import unit

# No lens is taken to shrink its rim to less than the root of this.
MIN_UNBENDING = 0.02
# A polynomial stands for the lens out to this tangent, and should miss it by less than this many pixels.
MAX_TANGENT, MAX_MISFIT = 4.0, 0.2


class Optics(NamedTuple):
    """Centred, with square pixels."""

    size: tuple[int, int]
    focal: float
    barrel: float = 0.0
    """As `barrel_shrinkage` takes it."""

    @property
    def centre(self) -> np.ndarray:
        return np.array(self.size) / 2

    @property
    def fov(self) -> float:
        """Across the picture, in degrees."""
        return float(2 * np.degrees(np.arctan(self.tangents(self.centre[None] * [2, 1])[0, 0])))

    def tangents(self, pixels: np.ndarray) -> np.ndarray:
        bent = (pixels - self.centre) / self.focal
        return bent / np.sqrt(np.maximum(1 - self.barrel * (bent**2).sum(1, keepdims=True), MIN_UNBENDING))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        return unit(np.c_[self.tangents(pixels), np.ones(len(pixels))])

    def bent(self, tangents: np.ndarray) -> np.ndarray:
        """From tangents of angles from the axis to distances from the centre, in focal lengths."""
        return tangents * barrel_shrinkage(tangents**2, self.barrel)

    def zoomed(self, factor: float) -> "Optics":
        """A longer lens that bends the picture just as much."""
        return Optics(self.size, self.focal * factor, self.barrel * factor**2)

    def zoom_to(self, fov: float) -> float:
        return float(np.tan(np.radians(self.fov / 2)) / np.tan(np.radians(fov / 2)))

    def resized(self, size: tuple[int, int]) -> "Optics":
        return Optics(size, self.focal * size[0] / self.size[0], self.barrel)

    def as_transforms(self) -> dict[str, str | float]:
        """The fields of a transforms.json: Brown's polynomial, or for a very wide lens the fisheye one."""
        reach = float(np.linalg.norm(self.tangents(np.zeros((1, 2)))))
        tangents = np.linspace(0, min(reach, MAX_TANGENT), 100)
        for model, radii, count in (("OPENCV", tangents, 3), ("OPENCV_FISHEYE", np.arctan(tangents), 4)):
            powers, excess = radii[:, None] ** (3 + 2 * np.arange(count)), self.bent(tangents) - radii
            terms = np.linalg.lstsq(powers, excess, rcond=None)[0]
            fields: dict[str, str | float] = {
                "camera_model": model,
                **{f"k{n}": k for n, k in enumerate(terms.tolist(), 1)},
            }
            if np.abs(powers @ terms - excess).max() * self.focal < MAX_MISFIT:
                break
        (width, height), (x, y) = self.size, self.centre.tolist()
        return fields | {"w": width, "h": height, "fl_x": self.focal, "fl_y": self.focal, "cx": x, "cy": y}
