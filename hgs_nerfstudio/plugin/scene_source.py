"""Where a data manager's frames come from: a run that has settled them already, or else the dataparser."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.world import Similarity, normalising
from hgs_nerfstudio.importing.source import read_for_training
from hgs_nerfstudio.masking.automatic import with_masks
from hgs_nerfstudio.plugin.stock_scene import read_stock_scene
from hgs_nerfstudio.scene.frame import cameras_of
from hgs_nerfstudio.scene.generated_masks import with_generated_masks
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import settled
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.seed import scene_cloud
from hgs_nerfstudio.stored import checkpoints, format_1, runs
from hgs_nerfstudio.street.recording import Recording

if TYPE_CHECKING:
    from pathlib import Path

    from hgs_nerfstudio.plugin.datamanager import StreetDataManagerConfig


class FreshScene(NamedTuple):
    scene: Scene
    """In the dataset's frame."""
    to_nerfstudio: Similarity
    own_cloud: Callable[[str], Cloud]
    """Reads the scene's given or lidar cloud into nerfstudio's frame."""


def _stock_cloud(cloud: Cloud | None, kind: str) -> Cloud:
    if kind != "given" or cloud is None:
        raise HgsError(f"The dataparser gave no {kind} points. Pass it --load-3D-points True, or seed densely.")
    return cloud


def fresh_scene(config: "StreetDataManagerConfig") -> FreshScene:
    if isinstance(config.dataparser, SceneOptions):
        scene = read_for_training(config.dataparser, config.generated_masks)
        to_nerfstudio = normalising(cameras_of(scene.train))
        own_cloud = partial(scene_cloud, scene, to_nerfstudio)
    else:
        unsettled, to_nerfstudio, cloud = read_stock_scene(config.dataparser)
        scene, own_cloud = settled(unsettled), partial(_stock_cloud, cloud)
        scene = with_masks(scene.updated(with_generated_masks(scene.frames, config.generated_masks)))
    shrunk = scene.mapped(lambda frame: frame.shrunk(1 / config.camera_res_scale_factor))
    return FreshScene(shrunk, to_nerfstudio, own_cloud)


def stored_recording(config: "StreetDataManagerConfig", checkpoint: "Path") -> Recording:
    def read_unsettled() -> Scene:
        if isinstance(config.dataparser, SceneOptions):
            return format_1.street_data_scene(config.data, config.dataparser)
        return read_stock_scene(config.dataparser).scene

    path = checkpoint if checkpoint.is_file() else checkpoints.find_checkpoint(checkpoint)
    state = checkpoints.read_checkpoint(path, lazily=True)["pipeline"]
    return runs.stored_recording(state, config.run_folder or path.parent.parent, config, read_unsettled)
