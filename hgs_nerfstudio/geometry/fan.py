"""Any rays from one point, covered by pinholes: one if it is narrow, or else windows on the faces of a cube."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import pose_from

# One pinhole serves while no ray's tangent, across or down, is above this.
NARROW = 1.6
# In pixels, around the rays of a face.
MARGIN = 3
CUBE = Rotation.from_euler("yx", [[0, 0], [90, 0], [180, 0], [-90, 0], [0, 90], [0, -90]], degrees=True).as_matrix()
# Depths are blended between pixels only where that changes them by less than this share, and so not across an edge.
SAME_SURFACE = 0.03


class Face(NamedTuple):
    camera: Camera
    """Posed in the fan's frame."""
    rays: Tensor
    """[N] the numbers of those that it covers"""
    places: Tensor
    """[N, 2] where they lie in its picture, from −1 to 1"""
    slants: Tensor
    """[N] the depth of each one's tip"""

    def sample(self, picture: Tensor, mode: str) -> Tensor:
        """[N, ...] from [H, W, ...]."""
        planes = picture.reshape(*picture.shape[:2], -1).permute(2, 0, 1)[None].float()
        found = F.grid_sample(planes, self.places.to(planes)[None, None], mode, "border", align_corners=False)
        return found[0, :, 0].T.reshape(-1, *picture.shape[2:]).to(picture.dtype)

    def sample_depth(self, depth: Tensor) -> Tensor:
        """[N] as multiples of the rays."""
        nearest, blended = self.sample(depth, "nearest"), 1 / self.sample(1 / depth, "bilinear")
        return blended.where((blended / nearest - 1).abs() < SAME_SURFACE, nearest) / self.slants.to(depth)


def _face(turn: np.ndarray, directions: np.ndarray, rays: np.ndarray, focal: float) -> Face:
    local = directions[rays] @ turn
    pixels = focal * local[:, :2] / local[:, 2:]
    low, high = np.floor(pixels.min(0)) - MARGIN, np.ceil(pixels.max(0)) + MARGIN
    camera = Camera(pose_from(turn, np.zeros(3)), focal, focal, *-low, *(high - low))
    places = 2 * (pixels - low) / (high - low) - 1
    return Face(camera, torch.from_numpy(rays), torch.from_numpy(places).float(), torch.from_numpy(local[:, 2]).float())


class Fan:
    def __init__(self, directions: np.ndarray, focal: float) -> None:
        """[H, W, 3] with x right, y down and z ahead; NaN where there is no ray. `focal` is the faces', in pixels."""
        self.directions, flat = directions, directions.reshape(-1, 3)
        rays = np.flatnonzero(np.isfinite(flat).all(1))
        is_narrow = (np.abs(flat[rays, :2]).max(1) < NARROW * flat[rays, 2]).all()
        sides = np.zeros(len(rays), int) if is_narrow else (flat[rays] @ CUBE[..., 2].T).argmax(1)
        self.faces = [_face(CUBE[side], flat, rays[sides == side], focal) for side in np.unique(sides)]

    def joined(self, samples: Sequence[Tensor], blank: float = 0) -> Tensor:
        """[H, W, ...] from each face's samples."""
        (height, width, _), values = self.directions.shape, torch.cat(list(samples))
        picture = values.new_full((height * width, *values.shape[1:]), blank)
        picture[torch.cat([face.rays for face in self.faces]).to(values.device)] = values
        return picture.unflatten(0, (height, width))
