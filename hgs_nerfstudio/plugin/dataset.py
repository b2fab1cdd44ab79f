"""Frames, served the way nerfstudio expects."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from nerfstudio.data.datasets.base_dataset import InputDataset

from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.plugin.dataparser import outputs_for
from hgs_nerfstudio.runtime.decoding import DecodedAhead
from hgs_nerfstudio.scene.frame import Frame, Photo


class FrameDataset(InputDataset):
    """Its cameras are pinholes and its images undistorted, whoever asks. At most `cache_bytes` of them are kept."""

    def __init__(self, frames: Sequence[Frame], to_nerfstudio: Similarity, cache_bytes: float) -> None:
        self.show(frames, to_nerfstudio)
        largest = max(4 * frame.camera.width * frame.camera.height for frame in frames)
        self.photo = DecodedAhead(self._load, int(cache_bytes / largest))

    def show(self, frames: Sequence[Frame], to_nerfstudio: Similarity) -> None:
        """Take on these frames, which are in nerfstudio's frame. They may differ from the last in their poses alone."""
        self.frames = frames
        super().__init__(outputs_for(frames, to_nerfstudio))

    def _load(self, index: int) -> Photo:
        return self.frames[index].load()

    def _photo_or_blank(self, index: int) -> Photo:
        """A target with no photograph is black, and wholly masked."""
        shape = self.frames[index].camera.size[::-1]
        is_missing = not self.frames[index].path.is_file()
        return Photo(np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool)) if is_missing else self.photo(index)

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        return self._photo_or_blank(image_idx).rgb

    def get_data(self, image_idx: int, image_type: Literal["uint8", "float32"] = "float32") -> dict:
        return {"image_idx": image_idx} | as_batch(self._photo_or_blank(image_idx), image_type)


def as_batch(photo: Photo, image_type: str = "uint8") -> dict:
    batch = {"image": torch.from_numpy(photo.rgb) if image_type == "uint8" else images.to_tensor(photo.rgb)}
    return batch if photo.keep is None else batch | {"mask": torch.from_numpy(photo.keep)[..., None]}
