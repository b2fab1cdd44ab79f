"""A generated street, and its exact picture from any camera."""

from itertools import product
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.synthetic import furniture
from hgs_nerfstudio.synthetic.raycast import cast
from hgs_nerfstudio.synthetic.terrain import Terrain
from hgs_nerfstudio.synthetic.textures import Weather

SAMPLES = 2
# In metres along the street. Leaving out what is further keeps a frame's cost the same on a long drive.
SIGHT = 250.0


class Truth(NamedTuple):
    rgb: np.ndarray
    """[H, W, 3] from 0 to 1"""
    depth: np.ndarray
    """[H, W] in metres; 0 for sky"""
    moving: np.ndarray


def _pixel_boxes(solids: np.ndarray, camera: Camera) -> np.ndarray:
    half, yaw = solids[:, furniture.HALF : furniture.HALF + 3], solids[:, furniture.YAW, None]
    reach = half + np.abs(np.sin(yaw)) * half[:, [1, 0, 2]] * [1, 1, 0]
    corners = solids[:, None, :3] + reach[:, None] * list(product((-1, 1), repeat=3))
    local = (corners - camera.position) @ camera.rotation
    is_ahead = local[..., 2:] > 0.05
    pixels = local[..., :2] / np.where(is_ahead, local[..., 2:], 1) * [camera.fx, camera.fy] + [camera.cx, camera.cy]
    low, high = np.where(is_ahead, pixels, np.inf).min(1), np.where(is_ahead, pixels, -np.inf).max(1)
    # A solid that passes beside the camera runs off the image on each side where it has a corner.
    passes = is_ahead.any(1) & ~is_ahead.all(1)
    low[passes & (local[..., :2] < 0).any(1)], high[passes & (local[..., :2] > 0).any(1)] = 0, np.inf
    return np.hstack([low.clip(0, camera.size), (high + 1).clip(0, camera.size)]).astype(np.int64)


class SyntheticStreet:
    def __init__(self, terrain: Terrain, seed: int, length: float) -> None:
        self.terrain, self.weather = terrain, Weather.drawn(seed)
        self.solids = furniture.fixed_solids(terrain, seed, length)

    def sample(self, camera: Camera, solids: np.ndarray) -> Truth:
        """At SAMPLES times the camera's size. `solids` stands in for the street's own, as with traffic added."""
        solids = solids[np.abs(solids[:, 0] - camera.position[0]) < SIGHT]
        fine = camera.resized(SAMPLES * camera.width, SAMPLES * camera.height)
        x, y = np.meshgrid(np.arange(fine.width) + 0.5, np.arange(fine.height) + 0.5)
        rays = np.dstack([(x - fine.cx) / fine.fx, (y - fine.cy) / fine.fy, np.ones_like(x)]) @ fine.rotation.T
        image = cast(self.terrain, self.weather, fine.position.copy(), rays, solids, _pixel_boxes(solids, fine))
        return Truth(image[..., :3].clip(0, 1), image[..., 3], image[..., 4] > 0)

    def render(self, camera: Camera) -> Truth:
        rgb, depth, moving = self.sample(camera, self.solids)
        return Truth(images.resize(rgb, camera.size), depth[::SAMPLES, ::SAMPLES], moving[::SAMPLES, ::SAMPLES])
