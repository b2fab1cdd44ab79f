"""Small copies of the training frames, against which a render is checked."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.references import choose_references
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Photo
from hgs_nerfstudio.street.recording import Recording

# Training frames are sought this many metres ahead of the camera. Those behind it see the road at its wheels.
OFFSETS = (0.0, -5.0, -12.0, -28.0, 8.0)
GRID_WIDTH, CACHED_WITNESSES = 120, 512


class Witness(NamedTuple):
    camera: Camera
    """With the focal length that it trained at."""
    planes: Tensor
    """[5, h, w] its colours or NaN, whether it was kept, and its inverse depth, which is 0 for sky and where unknown"""


class Witnesses:
    def __init__(self, recording: Recording, photo: Callable[[int], Photo], depths: Mapping[int, Tensor]) -> None:
        self._recording, self._photo, self._depths = recording, photo, depths
        self.witness, self._has_warned = lru_cache(CACHED_WITNESSES)(self._witness), False

    def _witness(self, index: int) -> Witness:
        camera = self._recording.scene.train[index].camera
        size = camera.within(GRID_WIDTH).size
        surface = pick_pixels(self._depths.get(index, torch.zeros(1, 1)).float(), size).nan_to_num()
        return Witness(camera, torch.cat([self._colours_and_mask(index, size), surface[None]]).half())

    def _colours_and_mask(self, index: int, size: tuple[int, int]) -> Tensor:
        planes = torch.ones(4, *size[::-1])
        try:
            rgb, keep = self._photo(index)
        except HgsError as error:
            # A run renders its splats with its scene gone.
            if not self._has_warned:
                say(f"{error} Until then, confidence knows no masks and checks no colours, so it is too high.")
            planes[:3], self._has_warned = torch.nan, True
            return planes
        planes[:3] = images.to_tensor(images.resize(rgb, size)).permute(2, 0, 1)
        if keep is not None:
            planes[3] = torch.from_numpy(images.resize_mask(keep, size))
        return planes

    def of(self, camera: Camera) -> list[Witness]:
        """The nearest comes first."""
        return list(map(self.witness, choose_references(self._recording.pose_index, camera, OFFSETS)))
