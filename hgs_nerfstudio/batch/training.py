"""Training from Python, for the commands that fit scenes themselves."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from hgs_nerfstudio import methods
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.plugin.trainer import HybridTrainerConfig
from hgs_nerfstudio.runtime.recipes import apply_options
from hgs_nerfstudio.scene.options import SceneOptions


def method_config(method: str, options: dict[str, Any]) -> HybridTrainerConfig:
    """A registered method, with options named as for ns-train."""
    known = {spec.config.method_name: spec.config for spec in methods.ALL}
    if method not in known:
        raise HgsError(f"There is no method {method}. Choose from {', '.join(known)}.")
    config = deepcopy(known[method])
    apply_options(config, options, "The recipe")
    return config


def train(config: HybridTrainerConfig, scene: SceneOptions, folder: Path, name: str = "run") -> Path:
    """Train in folder/<method>/<name>, going on from any checkpoint there, and return the run's config.yml."""
    config = deepcopy(config)
    config.pipeline.datamanager.dataparser = StreetDataParserConfig(**vars(scene))
    config.output_dir, config.experiment_name, config.timestamp = folder.parent, folder.name, name
    config.vis, config.logging.local_writer.enable = "tensorboard", False
    config.load_dir = config.get_checkpoint_dir() if any(config.get_checkpoint_dir().glob("*.ckpt")) else None
    config.write()
    trainer = config.setup()
    trainer.prepare()
    trainer.train_quietly()
    return config.get_base_dir() / "config.yml"
