"""The data manager: bounded memory, and an order of frames set by the step alone, so that resuming is exact."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.configs.dataparser_configs import AnnotatedDataParserUnion
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanager, FullImageDatamanagerConfig
from torch.utils.data import DataLoader
from tyro.conf import Suppress

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.dataparser import StreetDataParser, StreetDataParserConfig
from hgs_nerfstudio.plugin.dataset import FrameDataset, frames_of
from hgs_nerfstudio.scene.frame import Frame

if TYPE_CHECKING:
    from hgs_nerfstudio.seeding.fusion import Cloud


@dataclass
class StreetDataManagerConfig(FullImageDatamanagerConfig):
    _target: type = field(default_factory=lambda: StreetDataManager)
    dataparser: AnnotatedDataParserUnion = field(default_factory=StreetDataParserConfig)
    cache_gigabytes: float = 4.0
    """Memory for decoded training images. Any that do not fit are read again when needed."""

    # Inherited options that have no effect here.
    cache_images: Suppress[str] = "cpu"
    cache_images_type: Suppress[str] = "uint8"
    train_cameras_sampling_strategy: Suppress[str] = "random"
    fps_reset_every: Suppress[int] = 100


@lru_cache(maxsize=1)
def _epoch_order(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(count).tolist()


class StreetDataManager(FullImageDatamanager):
    config: StreetDataManagerConfig

    def create_train_dataset(self) -> FrameDataset:
        outputs = self.train_dataparser_outputs
        frames = frames_of(outputs, self.config.camera_res_scale_factor)
        return FrameDataset(outputs, frames, self.config.cache_gigabytes * 2**30)

    def create_eval_dataset(self) -> FrameDataset:
        outputs = self.dataparser.get_dataparser_outputs(split=self.test_split)
        return FrameDataset(outputs, frames_of(outputs, self.config.camera_res_scale_factor), 0)

    @property
    def targets(self) -> list[Frame]:
        has_none = isinstance(self.dataparser, StreetDataParser) and not self.dataparser.scene.targets
        return [] if has_none else self.eval_dataset.frames

    @property
    def metres_per_unit(self) -> float | None:
        return self.dataparser.scene.metres_per_unit if isinstance(self.dataparser, StreetDataParser) else None

    def own_cloud(self, kind: str) -> "Cloud":
        from hgs_nerfstudio.seeding.seed import plain_cloud, scene_cloud

        if isinstance(self.dataparser, StreetDataParser):
            return scene_cloud(self.dataparser.scene, self.dataparser.to_world, kind)
        metadata = self.train_dataparser_outputs.metadata
        if kind != "given" or "points3D_xyz" not in metadata:
            raise HgsError(f"The dataparser gave no {kind} points. Pass it --load-3D-points True, or seed densely.")
        return plain_cloud(metadata["points3D_xyz"].numpy(), metadata["points3D_rgb"].numpy())

    def train_index(self, step: int) -> int:
        epoch, place = divmod(step, len(self.train_dataset))
        return _epoch_order(self.config.train_cameras_sampling_seed, epoch, len(self.train_dataset))[place]

    def next_train(self, step: int) -> tuple[Cameras, dict]:
        index = self.train_index(step)
        camera = self.train_dataset.cameras[index : index + 1]
        camera.metadata = {"cam_idx": index}
        return camera, self.train_dataset.get_data(index, "uint8")

    def get_train_rays_per_batch(self) -> int:
        return self.train_dataset.frames[0].camera.width * self.train_dataset.frames[0].camera.height

    def photographed(self) -> list[int]:
        """The evaluation frames that can be scored."""
        indices = [index for index, frame in enumerate(self.targets) if frame.path.is_file()]
        if not indices:
            raise HgsError(
                f"No target of {self.get_datapath()} has a photograph, so there is nothing to evaluate. Hold frames "
                "out with --target, or give the photographs to `hgs score --truth`."
            )
        return indices

    def _eval_pair(self, index: Any) -> tuple[Cameras, dict]:
        return self.eval_dataset.cameras[index : index + 1], self.eval_dataset.get_data(index)

    def next_eval_image(self, step: int) -> tuple[Cameras, dict]:
        return self._eval_pair(int(np.random.default_rng(step).choice(self.photographed())))

    # The viewer evaluates every property but cached ones.
    @cached_property
    def fixed_indices_eval_dataloader(self) -> Iterable[tuple[Cameras, dict]]:
        indices: Any = self.photographed()
        return DataLoader(indices, batch_size=None, collate_fn=self._eval_pair)
