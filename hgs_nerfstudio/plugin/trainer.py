"""The trainer: schedules that fit the run, safe checkpoints, and resuming as if never stopped."""

import shlex
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import torch
import yaml
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.utils import writer
from nerfstudio.utils.rich_utils import CONSOLE

from hgs_nerfstudio.errors import HgsError, exit_on_error
from hgs_nerfstudio.plugin import checkpoints
from hgs_nerfstudio.plugin.model_config import fitted
from hgs_nerfstudio.plugin.pipeline_config import HybridPipelineConfig
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say


@dataclass
class HybridTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: HybridTrainer)
    pipeline: HybridPipelineConfig = field(default_factory=HybridPipelineConfig)

    def save_config(self) -> None:
        with exit_on_error():
            self.write()

    def write(self) -> None:
        """Save config.yml with absolute paths, so that the run opens from any folder."""
        manager, enhancer = self.pipeline.datamanager, self.pipeline.enhancer
        manager.data = self.data = Path(manager.data or manager.dataparser.data).resolve()
        self.output_dir: Path = self.output_dir.resolve()
        if enhancer.model not in ("compact", "none") and Path(enhancer.model).is_dir():
            enhancer.model = str(Path(enhancer.model).resolve())
        if any(self.get_checkpoint_dir().glob("*.ckpt")) and not (self.load_dir or self.load_checkpoint):
            raise HgsError(
                f"{self.get_base_dir()} already holds a run. Continue it with --load-dir "
                f"{self.get_checkpoint_dir()}, or choose another --timestamp."
            )
        storage.write_text(self.get_base_dir() / "config.yml", yaml.dump(self))


class HybridTrainer(Trainer):
    config: HybridTrainerConfig
    _steps: Iterator[int] = iter(())

    def setup(self, test_mode: str = "val") -> None:
        with exit_on_error():
            self.prepare(test_mode)

    def prepare(self, test_mode: str = "val") -> None:
        if self.world_size > 1:
            raise HgsError("One scene trains on one device. Leave --machine.num-devices at 1.")
        if self.device != "cpu" and not (self.device.startswith("cuda") and torch.cuda.is_available()):
            raise HgsError(f"hybrid-gs cannot use {self.device} here. Pass --machine.device-type cpu.")
        if self.config.max_num_iterations < 1:
            raise HgsError("--max-num-iterations must be at least 1.")
        storage.sweep(self.base_dir)
        super().setup(test_mode)

    def setup_optimizers(self) -> Optimizers:
        """Also fills the model, by seeding or from a checkpoint: optimisers must hold its final parameters."""
        config, pipeline = self.config, self.pipeline
        # Weights that cannot be had must stop the run now, not after hours.
        _ = pipeline.enhancer
        path = config.load_checkpoint
        if config.load_dir and checkpoints.stopped_before_saving(config.load_dir):
            say(f"The run in {config.load_dir} stopped before its first checkpoint. Continuing from step 0.")
        elif config.load_dir:
            path = checkpoints.find_checkpoint(config.load_dir, config.load_step)
        state = pipeline.load_checkpoint(path) if path else pipeline.seed()
        pipeline.model.total_steps = config.max_num_iterations
        groups = deepcopy(config.optimizers)
        for schedule in filter(None, (group["scheduler"] for group in groups.values())):
            schedule.max_steps = fitted(schedule.max_steps, config.max_num_iterations)
            schedule.warmup_steps = fitted(schedule.warmup_steps, config.max_num_iterations) - 1
        optimizers = Optimizers(groups, pipeline.get_param_groups())
        if state is not None:
            optimizers.load_optimizers(state["optimizers"])
            if config.load_scheduler:
                optimizers.load_schedulers(state["schedulers"])
            self.step, self._start_step = state["step"], state["step"] + 1
            say(f"Continuing from step {self._start_step} of {config.max_num_iterations}, from {path}")
        return optimizers

    def _load_checkpoint(self) -> None:
        """Done in setup_optimizers."""

    def train(self) -> None:
        with exit_on_error():
            self._train()

    def train_quietly(self) -> None:
        """With a progress bar in place of nerfstudio's table and banner."""
        self._steps = iter(progress(range(self._start_step, self.config.max_num_iterations), "Training"))
        with CONSOLE.capture():
            self._train()

    def _train(self) -> None:
        # nerfstudio counts its iterations from the resumed step, not from 0.
        total = self.config.max_num_iterations
        self.config.max_num_iterations = max(0, total - self._start_step)
        # Its closing table fails if no step was left to take.
        writer.GLOBAL_BUFFER["step"] = self._start_step
        try:
            super().train()
        finally:
            self.config.max_num_iterations = total

    def train_iteration(self, step: int) -> tuple:
        next(self._steps, None)
        # With randomness a function of the step, a resumed run draws what an unbroken one would.
        generators = [torch.default_generator, *torch.cuda.default_generators]
        for generator in generators:
            generator.manual_seed(self.config.machine.seed * 1_000_003 + step)
        loss, terms, metrics = super().train_iteration(step)
        return loss.detach(), {name: term.detach() for name, term in terms.items()}, metrics

    def save_checkpoint(self, step: int) -> None:
        state = {
            "step": step,
            "pipeline": self.pipeline.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.optimizers.items()},
            "schedulers": {name: scheduler.state_dict() for name, scheduler in self.optimizers.schedulers.items()},
        }
        checkpoints.save_checkpoint(self.checkpoint_dir, state, self.config.save_only_latest_checkpoint)

    def _after_train(self) -> None:
        next(self._steps, None)
        config = shlex.quote(str(self.base_dir / "config.yml"))
        CONSOLE.out(f"To render the targets: hgs render --load-config {config} --output renders")
        CONSOLE.out(f"To look around: ns-viewer --load-config {config} --viewer.websocket-host 127.0.0.1")
        super()._after_train()
