"""Training from Python, for the commands that fit scenes themselves."""

from pathlib import Path
from typing import Any

from hgs_nerfstudio import methods
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.plugin.trainer import HybridTrainerConfig
from hgs_nerfstudio.runtime.options import with_values
from hgs_nerfstudio.runtime.recipes import with_options
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.stored import checkpoints, config_file


def method_config(method: str, options: dict[str, Any], source: str = "The recipe") -> HybridTrainerConfig:
    """A registered method, with options named as for ns-train."""
    known = {spec.config.method_name: spec.config for spec in methods.ALL}
    if method not in known:
        raise HgsError(f"There is no method {method}. Choose from {', '.join(known)}.")
    return with_options(known[method], options, source)


def train(
    config: HybridTrainerConfig, scene: SceneOptions, folder: Path, name: str = "run", masks: Path | None = None
) -> Path:
    """Train in folder/<method>/<name>, going on from any checkpoint there, and return the run's config.yml.

    `masks` is a folder of generated masks to use in place of the cache's.
    """
    run = folder / config.method_name / name
    place = {"output-dir": folder.parent, "experiment-name": folder.name, "timestamp": name}
    config = with_values(
        config,
        place
        | {
            "load-dir": run if checkpoints.by_step(run / config.relative_model_dir) else None,
            "vis": "tensorboard",
            "logging.local-writer.enable": False,
            "pipeline.datamanager.dataparser": StreetDataParserConfig(**vars(scene)),
            "pipeline.datamanager.generated-masks": masks,
        },
    )
    trainer = config.settled(named={"max-num-iterations"}).setup()
    trainer.prepare()
    trainer.train_quietly()
    return trainer.base_dir / config_file.FILE_NAME
