"""Small copies of the training frames, against which a render is checked."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.references import choose_references
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.street.recording import Recording

# Training frames are sought this many metres ahead of the camera. Those behind it see the road at its wheels.
OFFSETS = (0.0, -5.0, -12.0, -28.0, 8.0)
GRID_WIDTH = 120


class Witness(NamedTuple):
    camera: Camera
    """With the focal length that it trained at."""
    planes: Tensor
    """[5, h, w] its colours, whether it was kept, and its inverse depth, which is 0 for sky and where unknown"""


class Witnesses:
    def __init__(self, recording: Recording, photo: Callable[[int], Photo], depths: Mapping[int, Tensor]) -> None:
        self._recording, self._photo, self._depths = recording, photo, depths
        self.witness = cache(self._witness)

    def _witness(self, index: int) -> Witness:
        camera, (rgb, keep) = self._recording.scene.train[index].camera, self._photo(index)
        size = camera.within(GRID_WIDTH).size
        kept = np.ones(size[::-1], bool) if keep is None else images.resize_mask(keep, size)
        surface = pick_pixels(self._depths.get(index, torch.zeros(1, 1)).float(), size).nan_to_num()
        colours = images.to_tensor(images.resize(rgb, size)).permute(2, 0, 1)
        return Witness(camera, torch.cat([colours, torch.from_numpy(kept)[None], surface[None]]).half())

    def of(self, camera: Camera) -> list[Witness]:
        """The nearest comes first."""
        return list(map(self.witness, choose_references(self._recording.pose_index, camera, OFFSETS)))
