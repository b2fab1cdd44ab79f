"""From the options that were typed to those that a training runs with."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from nerfstudio.engine.trainer import TrainerConfig

from hgs_nerfstudio.plugin import resuming
from hgs_nerfstudio.plugin.option_checks import check_options, usable_device_type
from hgs_nerfstudio.runtime.options import flattened


def _make_paths_absolute(config: Any) -> None:
    manager, enhancer = config.pipeline.datamanager, config.pipeline.enhancer
    data = Path(config.data or manager.data or manager.dataparser.data)
    # Some of nerfstudio's dataparsers take a scene's name here.
    manager.data = manager.dataparser.data = data.resolve() if data.exists() else data
    if data.is_file() and data.suffix.lower() != ".json":
        # nerfstudio would name a video's run after the folder that it lies in.
        config.experiment_name = config.experiment_name or data.stem
    for name in ("data_dir", "mask_dir"):
        if folder := getattr(manager.dataparser, name, None):
            setattr(manager.dataparser, name, folder.resolve())
    # With no `data`, the viewer saves camera paths in the run.
    config.data, config.output_dir = None, config.output_dir.resolve()
    if enhancer.model not in ("compact", "none") and Path(enhancer.model).is_dir():
        enhancer.model = str(Path(enhancer.model).resolve())


def settled(given: Any, named: set[str]) -> Any:
    """A checked copy of a trainer's config, with a stored run's options if it continues one, and with absolute paths.

    `named` are options that count as given even where they are at their defaults.
    """
    from nerfstudio.configs.method_configs import all_methods

    config, method, source = deepcopy(given), all_methods[given.method_name], resuming.find_source(given)
    if source is not None:
        config = deepcopy(resuming.continued(config, source, method, named))
    TrainerConfig.set_timestamp(config)
    options, defaults = flattened(config), flattened(method)
    config.growing = tuple(name for name in config.growing if name not in named and options[name] == defaults[name])
    _make_paths_absolute(config)
    config.machine.device_type = usable_device_type(config.machine.device_type, "machine.device-type" in named)
    check_options(config, is_new=source is None or source.checkpoint is None)
    return config
