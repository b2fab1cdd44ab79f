"""The street-data dataparser."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from hgs_nerfstudio.plugin.cameras import to_nerfstudio
from hgs_nerfstudio.scene.options import SceneOptions

if TYPE_CHECKING:
    from hgs_nerfstudio.geometry.world import Similarity
    from hgs_nerfstudio.scene.scene import Scene


@dataclass
class StreetDataParserConfig(SceneOptions, DataParserConfig):
    """A recorded street in any layout that hybrid-gs recognises."""

    _target: type = field(default_factory=lambda: StreetDataParser)


class StreetDataParser(DataParser):
    config: StreetDataParserConfig

    @cached_property
    def _normalised(self) -> tuple["Scene", "Similarity"]:
        return self.config.read().normalised()

    @property
    def scene(self) -> "Scene":
        return self._normalised[0]

    @property
    def to_world(self) -> "Similarity":
        return self._normalised[1]

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        # nerfstudio cannot hold an empty split, so a scene without targets shows its training frames again.
        frames = self.scene.train if split == "train" else self.scene.targets or self.scene.train
        rotation = self.to_world.rotation
        return DataparserOutputs(
            image_filenames=[frame.path for frame in frames],
            cameras=to_nerfstudio([frame.camera for frame in frames]),
            metadata={"frames": frames},
            dataparser_transform=torch.from_numpy(np.c_[rotation, -rotation @ self.to_world.origin]),
            dataparser_scale=self.to_world.scale,
        )


street_data = DataParserSpecification(StreetDataParserConfig(), "Para-Lane, EUVS, challenge, COLMAP or transforms.json")
