"""nerfstudio's nuscenes-data. It chooses the frames, and our reader adds the scale, times, lidar and tracks."""

from dataclasses import replace
from pathlib import Path

from nerfstudio.data.dataparsers.nuscenes_dataparser import NuScenesDataParserConfig

from hgs_nerfstudio.errors import HgsError, reading
from hgs_nerfstudio.scene.frame import Frame, Mask
from hgs_nerfstudio.scene.layouts import nuscenes
from hgs_nerfstudio.scene.reader import read_layout
from hgs_nerfstudio.scene.scene import Scene


def read_nuscenes(config: NuScenesDataParserConfig) -> Scene:
    name, tables = config.data.name, config.data_dir / config.version
    if not nuscenes.recognises(tables):
        raise HgsError(f"{tables} holds no nuScenes tables. Give nuscenes-data the dataset's --data-dir and --version.")
    if len(config.cameras) != 1:
        raise HgsError("nuscenes-data reads one camera. For more, use street-data --data FOLDER --scene-name NAME.")
    if name not in (names := nuscenes.scene_names(tables)):
        raise HgsError(f"{tables} has no scene called {name}. Give --data one of its names, such as {names[0]}.")
    scene, parser = read_layout(tables, name), replace(config, data=Path(name)).setup()
    by_file = {frame.path.stem: frame for frame in scene.frames}

    def split(kind: str) -> list[Frame]:
        with reading(tables, "street-data reads it without maps, and with pictures missing.", AssertionError):
            outputs = parser.get_dataparser_outputs(split=kind)
            frames = [by_file[path.stem] for path in outputs.image_filenames]
        if not outputs.mask_filenames:
            return frames
        pairs = zip(frames, outputs.mask_filenames, strict=True)
        return [replace(frame, mask=Mask(path, bright_hides=False)) for frame, path in pairs]

    return replace(scene, train=split("train"), targets=split("val"))
