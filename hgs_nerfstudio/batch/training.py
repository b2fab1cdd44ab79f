"""Training from Python, for the commands that fit scenes themselves."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hgs_nerfstudio import methods
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.plugin.headless import train_in
from hgs_nerfstudio.plugin.trainer import HybridTrainerConfig
from hgs_nerfstudio.runtime.options import option_name, with_values
from hgs_nerfstudio.runtime.recipes import with_options
from hgs_nerfstudio.scene.options import SceneOptions


def method_config(method: str, options: dict[str, Any], source: str = "The recipe") -> HybridTrainerConfig:
    """A registered method, with options named as for ns-train."""
    known = {spec.config.method_name: spec.config for spec in methods.ALL}
    if method not in known:
        raise HgsError(f"There is no method {method}. Choose from {', '.join(known)}.")
    config = with_options(known[method], options, source)
    return replace(config, growing=tuple(name for name in config.growing if name not in map(option_name, options)))


def train(
    config: HybridTrainerConfig, scene: SceneOptions, folder: Path, name: str = "run", masks: Path | None = None
) -> Path:
    """As `train_in`. `masks` is a folder of generated masks to use in place of the cache's."""
    reading = {
        "pipeline.datamanager.dataparser": StreetDataParserConfig(**vars(scene)),
        "pipeline.datamanager.generated-masks": masks,
    }
    return train_in(with_values(config, reading), folder, name, {"max-num-iterations"} - set(config.growing))
