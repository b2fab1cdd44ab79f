"""The Python API: open a trained run once, then render any camera in the dataset's own frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import yaml

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.plugin import checkpoints
from hgs_nerfstudio.plugin.pipeline import HybridPipeline
from hgs_nerfstudio.plugin.trainer import HybridTrainerConfig
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.devices import best_device
from hgs_nerfstudio.scene import rigs
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats.export import transformed

Split = Literal["test", "train"]
# In metres. Depths past this are the sky's.
MAX_DEPTH = 1000.0


class Rendering(NamedTuple):
    """Arrays of float32."""

    rgb: np.ndarray
    """[H, W, 3] from 0 to 1, enhanced if asked"""
    rgb_raw: np.ndarray
    """[H, W, 3] the splat render"""
    depth: np.ndarray
    """[H, W] metres along the camera's axis; 0 for sky and where there is nothing"""
    opacity: np.ndarray
    confidence: np.ndarray
    """[H, W] from 0 to 1: how well the recording saw what this pixel shows"""


def read_config(path: Path) -> HybridTrainerConfig:
    """nerfstudio's config.yml names Python objects, so reading one runs code: it must be trusted."""
    with reading(path, "Give --load-config the config.yml that ns-train wrote.", yaml.YAMLError):
        config = yaml.load(path.read_text(encoding="utf-8-sig"), Loader=yaml.Loader)
    if not isinstance(config, HybridTrainerConfig):
        raise HgsError(f"{path} is not the config.yml of a hybrid-gs run. Train one with ns-train hybrid-gs.")
    return config


class Run:
    def __init__(self, config: str | Path, data: str | Path | None = None, enhancer: str | None = None) -> None:
        """`config` is a run's config.yml. `data` is where its scene is now, and `enhancer` replaces its own."""
        path = Path(config) / "config.yml" if Path(config).is_dir() else Path(config)
        self.config = read_config(path)
        options = self.config.pipeline
        options.datamanager.data = Path(data or options.datamanager.data)
        options.enhancer.model = enhancer or options.enhancer.model
        self.checkpoint = checkpoints.find_checkpoint(path.parent / self.config.relative_model_dir)
        self.pipeline = HybridPipeline(options, best_device(), "test").eval()
        self.pipeline.load_checkpoint(self.checkpoint)
        outputs = self.pipeline.datamanager.train_dataparser_outputs
        matrix = outputs.dataparser_transform.double().numpy()[:3]
        self.to_world = Similarity(matrix[:, :3], -matrix[:, :3].T @ matrix[:, 3], float(outputs.dataparser_scale))

    @property
    def metres_per_unit(self) -> float:
        """The length of one of the dataset's units."""
        return self.pipeline.model.survey.metres_per_unit * self.to_world.scale

    def frames(self, split: Split = "test") -> list[Frame]:
        """The targets or the training frames, in the dataset's frame."""
        frames = self.pipeline.datamanager.targets if split == "test" else self.pipeline.model.frames
        back = self.to_world.inverse()
        return [frame.seen_by(back.camera(frame.camera)) for frame in frames]

    @cached_property
    def _vehicles(self) -> dict[str, rigs.Vehicle]:
        return rigs.vehicles([*self.frames("train"), *self.frames("test")], self.metres_per_unit)

    def moved(self, frames: Sequence[Frame], offset: Offset) -> list[Frame]:
        """The frames as another vehicle would take them. They may be the run's own, or any in its frame."""
        if not offset:
            return list(frames)
        own = {frame.name: frame.camera.pose for split in ("train", "test") for frame in self.frames(split)}
        is_own = all(frame.name in own and np.array_equal(own[frame.name], frame.camera.pose) for frame in frames)
        vehicles = self._vehicles if is_own else rigs.vehicles(frames, self.metres_per_unit)
        return [
            replace(frame, camera=rigs.moved(frame.camera, vehicles[frame.name], offset, self.metres_per_unit))
            for frame in frames
        ]

    def render(self, camera: Camera, enhance: bool = True) -> Rendering:
        images.check_size(camera.size, "The camera")
        if not camera.is_valid():
            raise HgsError(f"{camera} needs a finite, rigid 4×4 camera-to-world pose and positive focal lengths.")
        pipeline, view = self.pipeline, self.to_world.camera(camera)
        outputs = pipeline.model.render(view)
        opacity, depth = (
            outputs["accumulation"][..., 0],
            outputs["depth"][..., 0] * pipeline.model.survey.metres_per_unit,
        )
        parts = (
            pipeline.enhance(view, outputs) if enhance else outputs["rgb"],
            outputs["rgb"],
            depth.where((depth < MAX_DEPTH) & (opacity > 0.5), 0),
            opacity,
            pipeline.confidence(view, outputs),
        )
        return Rendering(*(part.cpu().numpy() for part in parts))

    def gaussians(self) -> Gaussians:
        """In the dataset's frame."""
        return transformed(self.pipeline.model.gaussians, self.to_world.inverse())

    def fingerprint(self, enhance: bool) -> str:
        """Changes whenever something other than the camera could change a render."""
        enhancer = self.pipeline.enhancer if enhance else None
        files = [self.checkpoint]
        if enhancer is not None:
            frames = self.pipeline.model.frames
            files += [frame.path for frame in frames] + [frame.mask.path for frame in frames if frame.mask]
            files += enhancer.weight_files
        options = self.config.pipeline
        return storage.digest(storage.file_states(files), str(options.model.street), enhancer and options.enhancer)
