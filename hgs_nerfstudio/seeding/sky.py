"""Which pixels are sky: from the scene's own sky masks, or else from how sky looks, with no model to download."""

import cv2
import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame

# In 8-bit levels: the most that open sky varies over 3×3 pixels, its least blue, and how far a gap may differ from it.
SMOOTH, MIN_BLUE, COLOUR_TOLERANCE = 6, 90, 16
# A smooth patch is a wall, not sky, if stereo found a depth for more than this share of it.
MAX_SOLID_SHARE = 0.25


def _open_sky(rgb: np.ndarray, is_raised: np.ndarray, is_solid: np.ndarray) -> np.ndarray:
    """Smooth blue or grey patches above the horizon that reach the top of the frame."""
    is_smooth = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(-1) <= SMOOTH
    is_pale = (rgb[..., 2] >= MIN_BLUE) & (rgb[..., 2] >= 0.9 * rgb.max(-1))
    count, labels = cv2.connectedComponents((is_smooth & is_pale & is_raised).astype(np.uint8), connectivity=4)
    areas = np.bincount(labels.ravel(), minlength=count)
    is_sky = np.isin(np.arange(count), labels[: max(1, len(labels) // 20)]) & (areas > 0.002 * labels.size)
    is_sky &= np.bincount(labels.ravel(), is_solid.ravel(), count) < MAX_SOLID_SHARE * areas
    is_sky[0] = False
    return is_sky[labels]


def _sky_coloured(rgb: np.ndarray, open_sky: np.ndarray) -> np.ndarray:
    """Pixels with the colour of the open sky nearest to them: gaps in foliage, mostly."""
    if not open_sky.any():
        return open_sky
    weighted = images.resize(np.dstack([rgb * open_sky[..., None], open_sky]).astype(np.float32), (32, 18))
    spread = cv2.GaussianBlur(weighted, (0, 0), 1) + 0.01 * cv2.GaussianBlur(weighted, (0, 0), 16)
    expected = images.resize(spread[..., :3] / np.maximum(spread[..., 3:], 1e-12), (rgb.shape[1], rgb.shape[0]))
    return np.abs(rgb - expected).max(-1) < COLOUR_TOLERANCE


def mark_sky(frame: Frame, up: np.ndarray, inverse_depth: Tensor | None) -> Tensor:
    """The frame's inverse depths, if any, with 0 for sky, and NaN where stereo may have lent sky a leaf's depth."""
    values = np.full(frame.camera.size[::-1], np.nan, np.float16) if inverse_depth is None else inverse_depth.numpy()
    (rgb, keep), sky = frame.load(), frame.load_sky()
    if sky is None:
        is_raised, is_solid = frame.camera.rays().numpy() @ up > 0, np.isfinite(values)
        open_sky = _open_sky(rgb, is_raised, is_solid)
        looks_like_sky = _sky_coloured(rgb, open_sky) & is_raised
        sky = open_sky | (looks_like_sky & ~is_solid)
        values = np.where(looks_like_sky, np.nan, values)
    return torch.from_numpy(np.where(sky if keep is None else sky & keep, 0, values).astype(np.float16))
