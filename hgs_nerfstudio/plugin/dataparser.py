"""The street-data dataparser."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.plugins.registry_dataparser import DataParserSpecification

from hgs_nerfstudio.plugin.cameras import to_nerfstudio_cameras
from hgs_nerfstudio.scene.options import SceneOptions

if TYPE_CHECKING:
    from hgs_nerfstudio.geometry.world import Similarity
    from hgs_nerfstudio.scene.frame import Frame
    from hgs_nerfstudio.scene.scene import Scene


@dataclass
class StreetDataParserConfig(SceneOptions, DataParserConfig):
    """A recorded street in any layout that hybrid-gs recognises."""

    _target: type = field(default_factory=lambda: StreetDataParser)


def outputs_for(frames: Sequence["Frame"], to_nerfstudio: "Similarity") -> DataparserOutputs:
    """`frames` are in nerfstudio's frame already, and `to_nerfstudio` is the way there from the dataset's."""
    return DataparserOutputs(
        image_filenames=[frame.path for frame in frames],
        cameras=to_nerfstudio_cameras([frame.camera for frame in frames], [frame.time for frame in frames]),
        dataparser_transform=torch.from_numpy(to_nerfstudio.matrix),
        dataparser_scale=to_nerfstudio.scale,
    )


class StreetDataParser(DataParser):
    """For nerfstudio's own methods. Ours read the scene in their data manager, which needs more of it."""

    config: StreetDataParserConfig

    @cached_property
    def _normalised(self) -> tuple["Scene", "Similarity"]:
        from hgs_nerfstudio.importing.source import read_posed

        return read_posed(self.config).normalised()

    def _generate_dataparser_outputs(self, split: str = "train", **kwargs: Any) -> DataparserOutputs:
        scene, to_nerfstudio = self._normalised
        # nerfstudio cannot hold an empty split, so a scene without targets shows its training frames again.
        return outputs_for(scene.train if split == "train" else scene.targets or scene.train, to_nerfstudio)


street_data = DataParserSpecification(
    StreetDataParserConfig(), "Para-Lane, EUVS, challenge, KITTI, nuScenes, 123D, COLMAP or transforms.json"
)
