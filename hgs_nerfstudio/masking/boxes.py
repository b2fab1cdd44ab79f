"""Masks from a dataset's 3D tracks."""

from collections.abc import Iterable

import numpy as np

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.scene.tracklets import Tracklet, moving_boxes

# Mirrors, limbs and errors of labelling stick out of a box by about this share of its height.
MARGIN_SHARE = 0.08


def _is_hit(box: Box, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Whether each of [3, ...] rays passes through the box. Unlike its projected corners, this holds beside it too."""
    start, steps = box.local(origin), np.tensordot(box.pose[:3, :3].T.astype(np.float32), rays, 1)
    enter, leave = np.zeros(rays.shape[1:], np.float32), np.full(rays.shape[1:], np.inf, np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        for first, step, half in zip(start.tolist(), steps, (box.size / 2).tolist(), strict=True):
            low, high = (-half - first) / step, (half - first) / step
            enter, leave = np.maximum(enter, np.minimum(low, high)), np.minimum(leave, np.maximum(low, high))
    return enter < leave


def moving_box_mask(tracks: Iterable[Tracklet], camera: Camera, time: float) -> np.ndarray:
    """[H, W] bool: where the camera sees the box of a track that moves. The tracks are in the camera's world."""
    mask = np.zeros((camera.height, camera.width), bool)
    rays = np.moveaxis(camera.rays().numpy(), -1, 0).copy()
    for box in (box.with_margin(MARGIN_SHARE) for box in moving_boxes(tracks, time)):
        if window := box.window(camera):
            mask[window] |= _is_hit(box, camera.position, rays[:, window.rows, window.columns])
    return mask
