"""The training frames that an enhancer looks at beside a render."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch

from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import PoseIndex
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame, Photo

# Enough that a drive along the street draws each once.
CACHED_VIEWS = 32
# A reference keeps up to this many times the training size: from the next lane, the roadside is twice as near.
DETAIL = 2


def reference_photo(frames: Sequence[Frame], index: int) -> Photo:
    """With more of its file's pixels than the frame trains on."""
    return frames[index].whole(DETAIL * max(frames[index].camera.size)).load()


def choose_references(index: PoseIndex, camera: Camera, offsets: Sequence[float]) -> list[int]:
    """For each offset, the frame nearest to the camera moved that many metres along its view; none twice."""
    chosen: list[int] = []
    for distances in index.distances(camera.pose, np.array(offsets[: len(index)])):
        distances[chosen] = float("inf")
        chosen.append(int(distances.argmin()))
    return chosen


class ReferenceViews:
    """Training frames as Views. Their renders are cached, so `forget` them when the Gaussians change."""

    def __init__(
        self,
        frames: Sequence[Frame],
        photo: Callable[[int], Photo],
        render: Callable[[Camera], View],
        device: torch.device,
    ) -> None:
        self._frames, self._photo, self._render, self._device = frames, photo, render, device
        self.view = lru_cache(CACHED_VIEWS)(self._view)
        self.forget = self.view.cache_clear

    def _view(self, index: int, with_geometry: bool) -> View:
        (fine, keep), camera = self._photo(index), self._frames[index].camera
        photograph = images.to_tensor(images.resize(fine, camera.size), self._device)
        if not with_geometry:
            return View(photograph)
        rendered = self._render(camera)
        kept = None if keep is None else torch.from_numpy(images.resize_mask(keep, camera.size)).to(self._device)
        detail = images.to_tensor(fine, self._device) if fine.shape[1] > camera.width else None
        return rendered._replace(rgb=photograph, keep=kept, render=rendered.rgb, detail=detail)
