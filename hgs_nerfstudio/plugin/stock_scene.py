"""What any of nerfstudio's dataparsers gives, as a Scene."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from nerfstudio.cameras.cameras import CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataParserConfig, DataparserOutputs
from nerfstudio.data.dataparsers.nuscenes_dataparser import NuScenesDataParserConfig

from hgs_nerfstudio.errors import reading
from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.world import Similarity, normalising
from hgs_nerfstudio.plugin.cameras import from_nerfstudio_camera
from hgs_nerfstudio.plugin.stock_nuscenes import read_nuscenes
from hgs_nerfstudio.plugin.stored_options import restored_dataparser
from hgs_nerfstudio.scene.frame import Frame, Mask, cameras_of
from hgs_nerfstudio.scene.held_out import is_named_for_evaluation
from hgs_nerfstudio.scene.layouts.transforms_lens import DISTORTION_KEYS, nerfstudio_lens
from hgs_nerfstudio.scene.names import names_for
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored.scene_files import folder_of


class StockScene(NamedTuple):
    scene: Scene
    """In the dataset's frame, and not yet settled."""
    to_nerfstudio: Similarity
    cloud: Cloud | None
    """In nerfstudio's frame."""


def _frames(outputs: DataparserOutputs, to_dataset: Similarity) -> dict[Path, Frame]:
    """Not yet named."""
    frames = {}
    for index, path in enumerate(outputs.image_filenames):
        stock = outputs.cameras[index]
        camera = from_nerfstudio_camera(stock)
        terms = [] if stock.distortion_params is None else stock.distortion_params.tolist()
        model, pinhole = CameraType(stock.camera_type.item()).name, (camera.fx, camera.fy, camera.cx, camera.cy)
        lens = nerfstudio_lens(model, camera.size, pinhole, dict(zip(DISTORTION_KEYS, terms, strict=False)))
        mask = Mask(outputs.mask_filenames[index], bright_hides=False) if outputs.mask_filenames else None
        frames[path] = Frame("", to_dataset.camera(camera), lens, path, mask)
    return frames


def read_stock_scene(config: DataParserConfig) -> StockScene:
    if isinstance(config, NuScenesDataParserConfig):
        scene = read_nuscenes(config)
        return StockScene(scene, normalising(cameras_of(scene.train)), None)
    parser, name = config.setup(), type(config).__name__
    held_out: dict[Path, Frame] = {}
    with reading(config.data, f"Check that it is a scene for {name}.", AssertionError, RuntimeError):
        outputs = parser.get_dataparser_outputs(split="train")
        to_nerfstudio = Similarity.from_matrix(outputs.dataparser_transform.double().numpy(), outputs.dataparser_scale)
        train = _frames(outputs, to_nerfstudio.inverse())
    for split in ("test", "val"):
        # Many scenes have only one of the two, or neither.
        with suppress(RuntimeError, AssertionError, FileNotFoundError, ValueError):
            held_out |= _frames(parser.get_dataparser_outputs(split=split), to_nerfstudio.inverse())
    by_path = train | held_out
    frames = [replace(frame, name=name) for frame, name in zip(by_path.values(), names_for(list(by_path)), strict=True)]
    targets = {frame for frame in frames if frame.path not in train or is_named_for_evaluation(frame)}
    splits = ([frame for frame in frames if (frame in targets) == is_target] for is_target in (False, True))
    points = outputs.metadata.get("points3D_xyz")
    cloud = None if points is None else Cloud.plain(points.numpy(), outputs.metadata["points3D_rgb"].numpy())
    return StockScene(Scene(folder_of(config.data), name, next(splits), next(splits)), to_nerfstudio, cloud)


def read_by_stored_options(manager_options: SimpleNamespace) -> Scene:
    return read_stock_scene(replace(restored_dataparser(manager_options.dataparser), data=manager_options.data)).scene
