"""Any dataparser's output as Frames, served the way nerfstudio expects."""

from dataclasses import replace
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from nerfstudio.cameras.cameras import CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.plugin.cameras import from_nerfstudio, to_nerfstudio
from hgs_nerfstudio.scene.frame import Frame, Mask, Photo
from hgs_nerfstudio.scene.generated_masks import with_generated_masks


def _stock_frames(outputs: DataparserOutputs) -> list[Frame]:
    # This brings in pycolmap, which no other ns-* command should have to load.
    from hgs_nerfstudio.scene.layouts.transforms import names_for, nerfstudio_lens

    frames = []
    for index, name in enumerate(names_for(outputs.image_filenames)):
        stock, path = outputs.cameras[index], outputs.image_filenames[index]
        camera = from_nerfstudio(stock)
        distortion = [0.0] * 6 if stock.distortion_params is None else stock.distortion_params.tolist()
        pinhole = camera.fx, camera.fy, camera.cx, camera.cy
        lens = nerfstudio_lens(CameraType(stock.camera_type.item()).name, camera.size, pinhole, distortion)
        mask = Mask(outputs.mask_filenames[index], bright_hides=False) if outputs.mask_filenames else None
        frames.append(Frame(name, camera, lens, path, mask))
    return with_generated_masks(frames)


class FrameDataset(InputDataset):
    """Its cameras are pinholes and its images undistorted, whoever asks. At most `cache_bytes` of them are kept."""

    def __init__(self, outputs: DataparserOutputs, frames: list[Frame], cache_bytes: float) -> None:
        self.frames = frames
        super().__init__(replace(outputs, cameras=to_nerfstudio([frame.camera for frame in frames]), metadata={}))
        largest = max(4 * frame.camera.width * frame.camera.height for frame in frames)
        self.photo = lru_cache(max(1, int(cache_bytes / largest)))(self._load)

    def _load(self, index: int) -> Photo:
        frame = self.frames[index]
        if frame.path.is_file():
            return frame.load()
        # A target with no photograph is black, and wholly masked.
        shape = frame.camera.size[::-1]
        return Photo(np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool))

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        return self.photo(image_idx).rgb

    def get_data(self, image_idx: int, image_type: Literal["uint8", "float32"] = "float32") -> dict:
        return {"image_idx": image_idx} | as_batch(self.photo(image_idx), image_type)


def as_batch(photo: Photo, image_type: str = "uint8") -> dict:
    batch = {"image": torch.from_numpy(photo.rgb) if image_type == "uint8" else images.to_tensor(photo.rgb)}
    return batch if photo.keep is None else batch | {"mask": torch.from_numpy(photo.keep)[..., None]}


def frames_of(outputs: DataparserOutputs, scale_factor: float) -> list[Frame]:
    frames = outputs.metadata.get("frames") or _stock_frames(outputs)
    return frames if scale_factor == 1 else [frame.seen_by(frame.camera.shrunk(1 / scale_factor)) for frame in frames]
