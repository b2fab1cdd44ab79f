"""The data manager: bounded memory, and an order of frames set by the step alone, so that resuming is exact."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.configs.dataparser_configs import AnnotatedDataParserUnion
from nerfstudio.data.datamanagers.base_datamanager import DataManager
from nerfstudio.data.datamanagers.full_images_datamanager import FullImageDatamanager, FullImageDatamanagerConfig
from torch.utils.data import DataLoader
from tyro.conf import Suppress

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.plugin.dataset import FrameDataset, as_batch

if TYPE_CHECKING:
    from hgs_nerfstudio.geometry.world import Similarity
    from hgs_nerfstudio.scene.scene import Scene
    from hgs_nerfstudio.street.recording import Recording


@dataclass
class StreetDataManagerConfig(FullImageDatamanagerConfig):
    _target: type = field(default_factory=lambda: StreetDataManager)
    dataparser: AnnotatedDataParserUnion = field(default_factory=StreetDataParserConfig)
    cache_gigabytes: float = 4.0
    """Memory for decoded training images. Any that do not fit are read again when needed."""

    # Set for each process, and never stored. The frames come from `checkpoint`, a file or a folder of them, if any.
    run_folder: Suppress[Path | None] = None
    checkpoint: Suppress[Path | None] = None
    generated_masks: Suppress[Path | None] = None
    scene: Suppress[Any] = None
    """A FreshScene, if it has been read already."""

    # Inherited options that have no effect here.
    cache_images: Suppress[str] = "cpu"
    cache_images_type: Suppress[str] = "uint8"
    train_cameras_sampling_strategy: Suppress[str] = "random"
    fps_reset_every: Suppress[int] = 100


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(count).tolist()


def _in_nerfstudio_frame(recording: "Recording") -> tuple["Scene", "Similarity"]:
    """The scene there, and the way there from the dataset's frame."""
    shrinking = recording.to_nerfstudio
    return recording.scene.transformed(shrinking), recording.from_dataset.scaled(shrinking.scale)


class StreetDataManager(FullImageDatamanager):
    config: StreetDataManagerConfig

    def __init__(self, config: StreetDataManagerConfig, device: Any = "cpu", test_mode: str = "val", **_: Any) -> None:
        """In place of the parent's, which would ask the dataparser even for a run that has its frames already."""
        # Every ns-* command imports this module; only ours should pay for the readers' imports.
        from hgs_nerfstudio.plugin import scene_source

        self.config, self.device, self.test_mode, self.world_size, self.local_rank = config, device, test_mode, 1, 0
        config.data = config.dataparser.data = Path(config.data or config.dataparser.data)
        self.fresh: scene_source.FreshScene | None = None
        self.recording: Recording | None = None
        if config.checkpoint is None:
            self.fresh = config.scene or scene_source.fresh_scene(config)
            scene, to_nerfstudio = self.fresh.scene.transformed(self.fresh.to_nerfstudio), self.fresh.to_nerfstudio
        else:
            self.recording = scene_source.stored_recording(config, config.checkpoint)
            scene, to_nerfstudio = _in_nerfstudio_frame(self.recording)
        self._targets = scene.targets
        self.train_dataset = FrameDataset(scene.train, to_nerfstudio, config.cache_gigabytes * 2**30)
        # nerfstudio cannot hold an empty split, so a scene without targets shows its training frames again.
        self.eval_dataset = FrameDataset(scene.targets or scene.train, to_nerfstudio, 0)
        self.train_dataparser_outputs = self.train_dataset._dataparser_outputs
        DataManager.__init__(self)

    def adopt(self, recording: "Recording") -> None:
        """From now on give nerfstudio the poses that seeding settled."""
        self.recording = recording
        scene, to_nerfstudio = _in_nerfstudio_frame(recording)
        self.train_dataset.show(scene.train, to_nerfstudio)
        self.eval_dataset.show(scene.targets or scene.train, to_nerfstudio)

    def get_datapath(self) -> Path:
        """Only the viewer asks, and it saves camera paths there. So this is the run, and never the scene."""
        return self.config.run_folder or Path()

    def _train_index(self, step: int) -> int:
        epoch, place = divmod(step, len(self.train_dataset))
        return _epoch_order(self.config.train_cameras_sampling_seed, epoch, len(self.train_dataset))[place]

    def expect(self, step: int) -> None:
        """Have a later step's photograph decoded meanwhile."""
        self.train_dataset.photo.expect(self._train_index(step))

    def next_train(self, step: int) -> tuple[Cameras, dict]:
        index = self._train_index(step)
        camera = self.train_dataset.cameras[index : index + 1]
        camera.metadata = {"cam_idx": index}
        return camera, {"image_idx": index} | as_batch(self.train_dataset.photo(index))

    def get_train_rays_per_batch(self) -> int:
        return self.train_dataset.frames[0].camera.width * self.train_dataset.frames[0].camera.height

    def photographed(self) -> list[int]:
        """The evaluation frames that can be scored."""
        indices = [index for index, frame in enumerate(self._targets) if frame.path.is_file()]
        if not indices:
            raise HgsError(
                f"No target of {self.config.data} has a photograph, so there is nothing to evaluate. Hold frames "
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
