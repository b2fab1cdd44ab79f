"""The rays that a lens sends to its pixels."""

from functools import lru_cache

import numpy as np

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.fan import Fan
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.transforms_lens import nerfstudio_lens, spelt
from hgs_nerfstudio.scene.lens import Lens

NEWTON_STEPS, NUDGE = 12, 1e-6
# In pixels: a ray that misses its pixel by more was not found.
TOLERANCE = 0.01


def _rays_at(places: np.ndarray, is_fisheye: bool) -> np.ndarray:
    """From [N, 2] tangents, or a fisheye's angles."""
    if not is_fisheye:
        return np.c_[places, np.ones(len(places))]
    angles = np.linalg.norm(places, axis=1, keepdims=True)
    return np.c_[places * np.sinc(angles / np.pi), np.cos(angles)]


def directions_of(lens: Lens) -> np.ndarray:
    """[H, W, 3] of unit depth, or for a fisheye of unit length. NaN where it has none, or its polynomial folds back."""
    pixels = np.indices((lens.width, lens.height)).T.reshape(-1, 2) + 0.5
    places = start = lens.pinhole(np.eye(4)).rays().reshape(-1, 3)[:, :2].double().numpy()

    def misses(tried: np.ndarray) -> np.ndarray:
        return lens.project(_rays_at(tried, lens.is_fisheye)) - pixels

    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            miss = misses(places)
            (a, c), (b, d) = (((misses(places + step) - miss) / NUDGE).T for step in NUDGE * np.eye(2))
            is_found = (
                (np.abs(miss).max(1) < TOLERANCE) & (a * d > b * c) & (a + d > 0) & ((places * start).sum(1) >= 0)
            )
            if is_found.all():
                break
            places = (
                places - np.c_[d * miss[:, 0] - b * miss[:, 1], a * miss[:, 1] - c * miss[:, 0]] / np.c_[a * d - b * c]
            )
        rays = _rays_at(places, lens.is_fisheye)
    return np.where(is_found[:, None], rays, np.nan).reshape(lens.height, lens.width, 3)


@lru_cache(maxsize=16)
def _fan(lens: Lens) -> Fan:
    directions = directions_of(lens)
    if np.isnan(directions).all():
        raise HgsError(f"No ray reaches the picture of the lens {lens}. Check its centre and its coefficients.")
    return Fan(directions, max(lens.params[:2]))


def fan_of(frame: Frame) -> Fan:
    """Its lens's, upright and at its camera's size."""
    camera, terms = frame.camera, spelt(frame.lens, frame.turns)
    return _fan(
        nerfstudio_lens(terms["camera_model"], camera.size, (camera.fx, camera.fy, camera.cx, camera.cy), terms)
    )
