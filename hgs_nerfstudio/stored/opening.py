"""Opening a street from whatever the user names: a run's folder, its config.yml, or a packed file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import torch

from hgs_nerfstudio.enhancer import weights
from hgs_nerfstudio.enhancer.config import EnhancerConfig
from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.enhancer.references import reference_photo
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.generated_masks import cached_masks
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.stored import config_file
from hgs_nerfstudio.stored.pack import Pack, is_pack
from hgs_nerfstudio.stored.recording_json import decode_recording
from hgs_nerfstudio.street.street import Street

StockReader = Callable[[SimpleNamespace], Scene]
"""Reads a scene by one of nerfstudio's dataparsers, from the data manager's stored options."""


class Opened(NamedTuple):
    street: Street
    file: Path
    """The checkpoint or the packed file."""
    inputs: list[Path]
    """Every file whose content shapes a render, but for the enhancer's."""
    enhancer: EnhancerConfig
    held_network: Callable[[], Enhancer | None] | None = None
    """Reads the enhancer, where `file` holds it."""


def _open_pack(path: Path, data: Path | None, enhancer: str | None, device: torch.device) -> Opened:
    pack = Pack(path)
    with pack.reading():
        # Without a scene, its frames' files are nowhere. The street has its own copies of those that it needs.
        recording, own = decode_recording(pack.recording_json, path, cached_masks()), pack.enhancer_config
    if data is not None:
        from hgs_nerfstudio.stored.scene_files import recording_at

        recording = recording_at(pack.recording_json, None, data, cached_masks())
    if enhancer is not None:
        other = replace(own, model=enhancer)
        return Opened(pack.street(recording, device, other), path, [path], other)
    return Opened(pack.street(recording, device), path, [path], own, pack.network if pack.manifest["network"] else None)


def _open_run(
    path: Path, data: Path | None, enhancer: str | None, device: torch.device, read_stock: StockReader
) -> Opened:
    # A packed street opens without the readers of scenes, which take a while to import.
    from hgs_nerfstudio.stored import checkpoints, format_1, runs

    config = config_file.read_config(path)
    options, manager = config.pipeline, config.pipeline.datamanager
    manager.data = Path(data or manager.data)
    checkpoint = checkpoints.find_checkpoint(path.parent / config.relative_model_dir)
    state = checkpoints.read_checkpoint(checkpoint, lazily=True)["pipeline"]

    def read_unsettled() -> Scene:
        is_ours = manager.dataparser._class == config_file.STREET_DATA_CLASS
        return format_1.street_data_scene(manager.data, manager.dataparser) if is_ours else read_stock(manager)

    recording = runs.stored_recording(state, path.parent, manager, read_unsettled)
    train, chosen = (
        recording.scene.train,
        EnhancerConfig(enhancer or options.enhancer.model, options.enhancer.precision),
    )
    state = runs.in_current_format(state, recording, options.model)
    load_enhancer = partial(weights.load_enhancer, chosen, device)
    street = runs.stored_street(state, recording, device, partial(reference_photo, train), load_enhancer)
    inputs = [checkpoint, *(frame.path for frame in train), *(frame.mask.path for frame in train if frame.mask)]
    return Opened(street, checkpoint, inputs, chosen)


def open_street(
    path: Path, data: Path | None, enhancer: str | None, device: torch.device, read_stock: StockReader
) -> Opened:
    """`data` is where the street's scene is now, and `enhancer` replaces its own."""
    if data is not None and not data.exists():
        raise HgsError(f"{data} does not exist. Give --data the scene's folder.")
    if is_pack(path):
        return _open_pack(path, data, enhancer, device)
    return _open_run(path / config_file.FILE_NAME if path.is_dir() else path, data, enhancer, device, read_stock)
