"""Training with no viewer and no table, in a folder of the caller's choice."""

from pathlib import Path
from typing import Any

from hgs_nerfstudio.runtime.options import with_values
from hgs_nerfstudio.stored import checkpoints, config_file


def train_in(config: Any, folder: Path, name: str, named: set[str]) -> Path:
    """Train in folder/<method>/<name>, going on from any checkpoint there, and return the run's config.yml.

    `named` are the options that replace stored ones even where they are at their defaults.
    """
    run = folder / config.method_name / name
    options = {
        "output-dir": folder.parent,
        "experiment-name": folder.name,
        "timestamp": name,
        "moved-to": None,
        "load-dir": run if checkpoints.by_step(run / config.relative_model_dir) else None,
        "vis": "tensorboard",
        "logging.local-writer.enable": False,
    }
    trainer = with_values(config, options).settled(named).setup()
    trainer.prepare()
    trainer.train_quietly()
    return trainer.base_dir / config_file.FILE_NAME
