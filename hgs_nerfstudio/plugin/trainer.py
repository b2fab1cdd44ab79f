"""The trainer: one owner for a run's folder, schedules that fit the run, and resuming as if never stopped."""

import shlex
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import yaml
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.utils import writer
from nerfstudio.utils.rich_utils import CONSOLE
from tyro.conf import Suppress

from hgs_nerfstudio.errors import HgsError, WriteError, exit_on_error
from hgs_nerfstudio.plugin import resuming, settling
from hgs_nerfstudio.plugin.pipeline_config import HybridPipelineConfig
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.devices import describe_device
from hgs_nerfstudio.runtime.options import named_on_command_line, with_values
from hgs_nerfstudio.scene import generated_masks
from hgs_nerfstudio.scene.coverage import check_training_frames
from hgs_nerfstudio.scene.imported import keep_imported
from hgs_nerfstudio.splats.schedules import fitted, step_seed
from hgs_nerfstudio.stored import checkpoints, config_file

if TYPE_CHECKING:
    from hgs_nerfstudio.plugin.long_drive import Drive

LOOPBACK, EVERY_INTERFACE = "127.0.0.1", "0.0.0.0"
# After the GPU has run out of memory, shedding this share of the objects' Gaussians is suggested.
SHED_SHARE = 1 / 3
BUDGETS = ("max-num-iterations", "pipeline.model.max-gaussians", "pipeline.seed.max-points")


@dataclass
class HybridTrainerConfig(TrainerConfig):
    _target: type = field(default_factory=lambda: HybridTrainer)
    pipeline: HybridPipelineConfig = field(default_factory=HybridPipelineConfig)
    stretch_metres: float = 180.0
    """A drive well over this long is fitted in stretches of about this length. Steps and budgets are for each."""
    ray_address: str | None = None
    """Fit the stretches side by side on this Ray cluster (auto, or HOST:PORT), whose machines see the same files."""
    usual_views: Suppress[int] = 400
    growing: Suppress[tuple[str, ...]] = BUDGETS
    """The options that nobody has set, and that grow with a drive of more than `usual_views`."""
    moved_to: Suppress[Path | None] = None
    """The run's folder, if it was continued somewhere that the other options cannot spell."""

    def __setattr__(self, name: str, value: Any) -> None:
        """nerfstudio's commands offer no hooks, but each sets a field on the config that it has loaded."""
        if name == "viewer" and value.websocket_host == EVERY_INTERFACE:
            is_asked_for = "viewer.websocket-host" in named_on_command_line()
            value = value if is_asked_for else replace(value, websocket_host=LOOPBACK)
        if name == "load_dir" and value is not None and "load_dir" in vars(self):
            self.pipeline.datamanager.run_folder, self.pipeline.datamanager.checkpoint = self.get_base_dir(), value
        super().__setattr__(name, value)

    def get_base_dir(self) -> Path:
        return self.moved_to or super().get_base_dir()

    def set_timestamp(self) -> None:
        """ns-train's first call, before it prints the config: the moment to settle it."""
        with exit_on_error():
            self.__dict__.update(self.settled(named_on_command_line()).__dict__)

    def save_config(self) -> None:
        """The trainer does, once it owns the folder and has checked everything."""

    def settled(self, named: set[str]) -> "HybridTrainerConfig":
        return settling.settled(self, named)


def _close_logs() -> None:
    """nerfstudio keeps them for the whole process, and would log the next run into this one's folder."""
    while writer.EVENT_WRITERS:
        if isinstance(log := writer.EVENT_WRITERS.pop(), writer.TensorboardWriter):
            log.tb_writer.close()


class HybridTrainer(Trainer):
    """Its config has been settled."""

    config: HybridTrainerConfig
    _steps: Iterator[int] = iter(())
    _long_drive: "Drive | None" = None
    _steps_taken, _is_interrupted, stop_training = 0, False, False

    def setup(self, test_mode: str = "val") -> None:
        with exit_on_error():
            self.prepare(test_mode)

    def prepare(self, test_mode: str = "val") -> None:
        """Take the run's folder, until training ends, and get ready for the first step."""
        from hgs_nerfstudio.plugin import long_drive

        say(describe_device(torch.device(self.device)))
        with self._explaining_lack_of_memory(), ExitStack() as stack:
            stack.enter_context(storage.owning(self.base_dir))
            self._source = source = resuming.find_source(self.config)
            resuming.check_destination(self.config, source)
            manager = self.config.pipeline.datamanager
            manager.run_folder, manager.checkpoint = source or (None, None)
            if source is not None and (source.folder / generated_masks.FOLDER).is_dir():
                manager.generated_masks = source.folder / generated_masks.FOLDER
            stack.callback(_close_logs)
            self._long_drive = long_drive.sized_to_the_drive(self.config, source)
            if self._long_drive is None:
                super().setup(test_mode)
            self._ownership = stack.pop_all()

    def _write_run(self) -> None:
        """What a run needs besides its checkpoints."""
        manager = self.config.pipeline.datamanager
        scene = (manager.scene if manager.checkpoint is None else self.pipeline.datamanager.recording).scene
        generated_masks.keep_generated_masks([*scene.train, *scene.targets], self.base_dir / generated_masks.FOLDER)
        keep_imported(scene, self.base_dir)
        stored = with_values(self.config, dict.fromkeys(resuming.NOT_STORED))
        storage.write_text(self.base_dir / config_file.FILE_NAME, yaml.dump(stored))

    def _start(self) -> None:
        if self._source is not None:
            say(f"The run in {self._source.folder} stopped before its first checkpoint. Continuing from step 0.")
        if (self.base_dir / config_file.FILE_NAME).exists():
            self.pipeline.start_street()
            return
        # Seeding takes long, so a new run can be continued from here on. If seeding refuses the scene, it goes again.
        had_masks = (self.base_dir / generated_masks.FOLDER).exists()
        self._write_run()
        try:
            self.pipeline.start_street()
        except HgsError as error:
            if not isinstance(error, WriteError):
                (self.base_dir / config_file.FILE_NAME).unlink()
                if not had_masks:
                    shutil.rmtree(self.base_dir / generated_masks.FOLDER)
            raise

    def _resume(self, checkpoint: Path) -> dict:
        from hgs_nerfstudio.stored import format_1

        config, state = self.config, checkpoints.read_checkpoint(checkpoint)
        self.step, self._start_step = state["step"], state["step"] + 1
        if self._start_step > config.max_num_iterations:
            raise HgsError(f"{checkpoint} has taken {self._start_step} steps, so --max-num-iterations cannot be fewer.")
        if "optimizers" not in state:
            raise HgsError(f"{checkpoint} was joined from stretches that are gone. Restore them, or train anew.")
        self.pipeline.restore(state["pipeline"])
        if checkpoints.format_of(state["pipeline"], checkpoint) == 1:
            state["optimizers"] = format_1.migrated_optimizers(state["optimizers"], self.pipeline.datamanager.recording)
        say(f"Continuing from step {self._start_step} of {config.max_num_iterations}, from {checkpoint}")
        return state

    def _keep_to_a_lowered_budget(self, optimizers: Optimizers) -> None:
        assert self._source is not None
        model, budget, stored = (
            self.pipeline.model,
            self.config.pipeline.model.max_gaussians,
            self._source.folder / config_file.FILE_NAME,
        )
        is_lowered = stored.is_file() and budget < config_file.read_config(stored).pipeline.model.max_gaussians
        if is_lowered and (count := model.num_points) > budget:
            if budget <= count - model.num_objects:
                raise HgsError(
                    f"The run's road and sky alone have {count - model.num_objects:,} Gaussians. Give "
                    "--pipeline.model.max-gaussians more than that."
                )
            model.shrink_to(budget, optimizers.optimizers)
            optimizers.parameters = self.pipeline.get_param_groups()
            say(f"To keep to the lower budget, the faintest {count - model.num_points:,} Gaussians are removed.")

    def _command_to_continue(self, *options: str) -> str:
        return shlex.join(["ns-train", self.config.method_name, "--load-dir", str(self.base_dir), *options])

    @contextmanager
    def _explaining_lack_of_memory(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            if not (hasattr(self, "pipeline") and (self.base_dir / config_file.FILE_NAME).is_file()):
                raise
            model = self.pipeline.model
            fewer = model.num_points - int(SHED_SHARE * model.num_objects) if model.num_points else model.budget // 2
            command = self._command_to_continue("--pipeline.model.max-gaussians", str(fewer))
            raise HgsError(
                f"The GPU ran out of memory. Close what else uses it, and continue from the last checkpoint with fewer "
                f"Gaussians: {command}"
            ) from None

    def setup_optimizers(self) -> Optimizers:
        """Also gives the model its street, new or stored: optimisers must hold its final parameters."""
        config, pipeline, state = self.config, self.pipeline, None
        # Weights that cannot be had, or a damaged photograph, must stop the run now and not after hours.
        check_training_frames(pipeline.datamanager.train_dataset.frames, pipeline.datamanager.train_dataset.photo)
        pipeline.prepare_device()
        pipeline.random_seed, pipeline.model.total_steps = config.machine.seed, config.max_num_iterations
        if self._source is None or self._source.checkpoint is None:
            self._start()
        else:
            state = self._resume(self._source.checkpoint)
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
            self._keep_to_a_lowered_budget(optimizers)
        self._write_run()
        return optimizers

    def _load_checkpoint(self) -> None:
        """Done in setup_optimizers."""

    def train(self) -> None:
        with exit_on_error():
            self._train()

    def train_quietly(self) -> None:
        """With a progress bar in place of nerfstudio's table and banner."""
        if self._long_drive is None and (steps := range(self._start_step, self.config.max_num_iterations)):
            self._steps = iter(progress(steps, "Training"))
        with CONSOLE.capture():
            self._train()

    @contextmanager
    def _stopping_between_steps(self) -> Iterator[None]:
        """A first Ctrl-C lets the step end, so that it can be saved. A second stops at once."""
        usual = signal.getsignal(signal.SIGINT)
        if usual is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: Any) -> None:
            if self.training_state == "completed":
                # Only the viewer was left running.
                raise SystemExit(0)
            self._is_interrupted = self.stop_training = True
            signal.signal(signal.SIGINT, usual)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def _train(self) -> None:
        if self._long_drive is not None:
            with self._ownership:
                self._write_run()
                self._long_drive.fit_in_stretches(self.config)
            self._say_what_next()
            return
        # nerfstudio counts its iterations from the resumed step, not from 0.
        total, self._steps_taken = self.config.max_num_iterations, self._start_step
        self.config.max_num_iterations = total - self._start_step
        # Its closing table fails if no step was left to take.
        writer.GLOBAL_BUFFER.update(step=self._start_step, max_iter=max(1, total))
        try:
            with self._ownership, self._explaining_lack_of_memory(), self._stopping_between_steps():
                super().train()
        finally:
            self.config.max_num_iterations = total

    def train_iteration(self, step: int) -> tuple:
        next(self._steps, None)
        generators = [torch.default_generator, *torch.cuda.default_generators]
        for generator in generators:
            generator.manual_seed(step_seed(self.config.machine.seed, step))
        loss, terms, metrics = super().train_iteration(step)
        self._steps_taken, self.stop_training = step + 1, self.stop_training or self._is_interrupted
        return loss.detach(), {name: term.detach() for name, term in terms.items()}, metrics

    def save_checkpoint(self, step: int) -> None:
        """Under the last step that was taken: nerfstudio names the next one when it is stopped."""
        if not self._steps_taken and self.pipeline.model.total_steps:
            return
        state = {
            "step": self._steps_taken - 1,
            "pipeline": self.pipeline.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.optimizers.items()},
            "schedulers": {name: scheduler.state_dict() for name, scheduler in self.optimizers.schedulers.items()},
        }
        checkpoints.save_checkpoint(self.checkpoint_dir, state, self.config.save_only_latest_checkpoint)

    def _after_train(self) -> None:
        next(self._steps, None)
        if self._is_interrupted:
            self.save_checkpoint(self.step)
            raise KeyboardInterrupt(f"{self._steps_taken} steps are saved. To continue: {self._command_to_continue()}")
        if not self.pipeline.model.total_steps:
            self.step = self.pipeline.model.step = -1
            self.pipeline.model.finish(self.optimizers.optimizers)
        self._say_what_next()
        super()._after_train()

    def _say_what_next(self) -> None:
        config = shlex.quote(str(self.base_dir / config_file.FILE_NAME))
        CONSOLE.out(f"To render the targets: hgs render --load-config {config} --output renders")
        CONSOLE.out(f"To look around: ns-viewer --load-config {config}")
