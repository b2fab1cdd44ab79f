"""Fine-tuning an enhancer, in one process or in many under `accelerate launch`."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from hgs_nerfstudio.enhancer.compact import Compact
from hgs_nerfstudio.enhancer.interface import Enhancer
from hgs_nerfstudio.enhancer.weights import enhancer_outputs, read_enhancer, save_enhancer
from hgs_nerfstudio.errors import HgsError, check_format
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.finetuning.pairs import Pair, PairList
from hgs_nerfstudio.finetuning.samples import at_working_size, draw_sample
from hgs_nerfstudio.imaging.losses import masked_mean, ssim_map
from hgs_nerfstudio.imaging.metrics import measure
from hgs_nerfstudio.imaging.perceptual import Perceptual
from hgs_nerfstudio.kernels.threads import start_kernel_threads
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import progress, say
from hgs_nerfstudio.runtime.devices import best_device, compute_dtype
from hgs_nerfstudio.runtime.tensor_files import read_state, save_state

FORMAT_VERSION = 1
WARM_UP = 0.02
PICTURES = 4


def pair_loss(image: Tensor, pair: Pair, config: FinetuneConfig, perceptual: Perceptual | None) -> Tensor:
    keep = pair.keep if config.masked else None
    errors = config.mse_weight * (image - pair.truth).square() + config.ssim_weight * (
        1 - ssim_map(image, pair.truth, keep)
    )
    loss = masked_mean(errors, keep)
    return loss if perceptual is None else loss + config.lpips_weight * perceptual(image, pair.truth, keep)


def _learning_rate(config: FinetuneConfig, step: int) -> float:
    if config.schedule == "constant":
        return config.learning_rate
    done = (step + 0.5) / config.steps
    return config.learning_rate * min(1, done / WARM_UP) * (1 + math.cos(math.pi * done)) / 2


def _optimizer(config: FinetuneConfig, parameters: list[Tensor]) -> torch.optim.Optimizer:
    if config.optimizer == "adamw":
        return torch.optim.AdamW(parameters, config.learning_rate, weight_decay=0.01)
    from pytorch_optimizer import SOAP

    return SOAP(parameters, config.learning_rate, betas=(0.95, 0.99), precondition_frequency=20)


def _starting_network(config: FinetuneConfig) -> Enhancer:
    torch.manual_seed(config.seed)
    enhancer = Compact() if config.model == "new" else read_enhancer(config.model)
    if enhancer.kind == "difix":
        from hgs_nerfstudio.finetuning.adapters import unfreeze

        enhancer.settings["size"] = list(config.size)
        unfreeze(enhancer, config.lora_rank, config.gradient_checkpointing)  # type: ignore[arg-type]
    return enhancer


class Finetuning:
    def __init__(
        self,
        pairs: Sequence[Path],
        weights: Sequence[float],
        output: Path,
        config: FinetuneConfig,
        overwrite: bool = False,
    ) -> None:
        self.lists, self.output, self.config = [PairList(path) for path in pairs], output, config
        self.weights = list(weights) or [len(source.train) for source in self.lists]
        if not pairs or len(self.weights) != len(pairs) or min(self.weights) < 0 or not sum(self.weights) > 0:
            raise HgsError("Give --pairs at least one list, and --weights a positive number for each, or none at all.")
        if min(config.batch_size, config.validate_every, config.save_every) < 1 or config.steps < 0:
            raise HgsError(
                "--batch-size, --validate-every and --save-every must be at least 1, and --steps at least 0."
            )
        self.state_path = output / "training" / "state.pt"
        # A fine-tuning that continues replaces its own earlier result.
        enhancer_outputs(output, overwrite or self.state_path.exists())
        storage.check_writable(self.state_path.parent)
        start_kernel_threads()
        device = best_device()
        dtype = compute_dtype(config.precision, device)
        self.accelerator = Accelerator(
            cpu=device.type == "cpu",
            mixed_precision={torch.float32: "no", torch.bfloat16: "bf16", torch.float16: "fp16"}[dtype],
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
        )
        self.device = self.accelerator.device
        self.perceptual = Perceptual(config.lpips, self.device, dtype) if config.lpips_weight else None
        state = self._stored_state()
        self.enhancer = _starting_network(config)
        self.learning = {name: p for name, p in self.enhancer.named_parameters() if p.requires_grad}
        optimizer = _optimizer(config, list(self.learning.values()))
        self.network, self.optimizer = self.accelerator.prepare(self.enhancer, optimizer)
        self.first_step = self._resume(state) if state else 0

    def _recipe(self) -> dict:
        """What must stay the same for a run to continue. With a constant rate it may be made longer."""
        steps = 0 if self.config.schedule == "constant" else self.config.steps
        config = replace(self.config, steps=steps, validate_every=0, validation_pairs=0, save_every=0)
        lists = [storage.file_digest(source.path) for source in self.lists]
        return asdict(config) | {"pairs": lists, "weights": self.weights, "processes": self.accelerator.num_processes}

    def _save(self, step: int) -> None:
        scaler = self.accelerator.scaler
        state = {
            "format_version": FORMAT_VERSION,
            "recipe": self._recipe(),
            "step": step,
            "weights": {name: parameter.detach() for name, parameter in self.learning.items()},
            "optimizer": self.optimizer.state_dict(),
            "scaler": scaler and scaler.state_dict(),
        }
        save_state(self.state_path, state)

    def _stored_state(self) -> dict | None:
        if not self.state_path.exists():
            return None
        state = read_state(self.state_path)
        check_format(self.state_path, state["format_version"], FORMAT_VERSION)
        if changed := [name for name, value in self._recipe().items() if state["recipe"][name] != value]:
            raise HgsError(
                f"{self.output} was started with other {', '.join(changed)}. Keep those, or choose another --output."
            )
        if state["step"] > self.config.steps:
            raise HgsError(
                f"{self.output} is at step {state['step']} already. Raise --steps, or choose another --output."
            )
        return state

    def _resume(self, state: dict) -> int:
        self.enhancer.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        say(f"Continuing from step {state['step']} of {self.config.steps}")
        return state["step"]

    def _step(self, step: int) -> float:
        config, accelerator, total = self.config, self.accelerator, 0.0
        for part in range(config.batch_size):
            number = (step * config.batch_size + part) * accelerator.num_processes + accelerator.process_index
            pair = draw_sample(self.lists, self.weights, number, self.enhancer, config, self.device)
            with accelerator.no_sync(self.network) if part < config.batch_size - 1 else nullcontext():
                loss = pair_loss(self.network(pair.render, pair.references), pair, config, self.perceptual)
                loss = loss / config.batch_size
                accelerator.backward(loss)
            total += loss.item()
        accelerator.clip_grad_norm_(list(self.learning.values()), 1.0)
        self.optimizer.param_groups[0]["lr"] = _learning_rate(config, step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total

    @torch.no_grad()
    def _validate(self, step: int, log: SummaryWriter) -> None:
        entries, rows = [(source, entry) for source in self.lists for entry in source.test], []
        for index in np.linspace(0, len(entries) - 1, min(len(entries), self.config.validation_pairs)).astype(int):
            source, entry = entries[index]
            pair = at_working_size(source.load(entry, self.enhancer.uses_geometry, self.device), self.enhancer)
            image = self.enhancer.enhance(pair.render, pair.references)
            loss = pair_loss(image, pair, self.config, self.perceptual).item()
            rows.append(measure(image, pair.truth, pair.keep, self.perceptual) | {"loss": loss})
            if len(rows) <= PICTURES:
                sheet = torch.cat([pair.render.rgb, image, pair.truth], dim=1)
                log.add_image(f"render, enhanced, real/{len(rows)}", sheet, step, dataformats="HWC")
        means = {name: float(np.mean([row[name] for row in rows])) for name in (rows[0] if rows else ())}
        for name, value in means.items():
            log.add_scalar(f"validation/{name}", value, step)
        figures = ", ".join(f"{name} {value:.4f}" for name, value in means.items())
        say(f"Step {step}: {figures or 'the lists have no validation pairs'}")

    def run(self) -> None:
        config, first = self.config, self.first_step
        # Nobody may write the state before everybody has read it.
        self.accelerator.wait_for_everyone()
        if not self.accelerator.is_main_process:
            for step in range(first, config.steps):
                self._step(step)
            return
        with storage.owning(self.output):
            self._lead()

    def _lead(self) -> None:
        """The main process also validates and saves."""
        config, first = self.config, self.first_step
        with SummaryWriter(str(self.state_path.parent), purge_step=first + 1 if first else None) as log:
            if first == 0:
                self._validate(0, log)
            for step in progress(range(first + 1, config.steps + 1), "Fine-tuning"):
                log.add_scalar("train/loss", self._step(step - 1), step)
                if step % config.validate_every == 0 or step == config.steps:
                    self._validate(step, log)
                if step % config.save_every == 0 and step < config.steps:
                    self._save(step)
        self._save(config.steps)
        if self.enhancer.kind == "difix":
            from hgs_nerfstudio.finetuning.adapters import merge_adapters

            merge_adapters(self.enhancer)
        save_enhancer(self.enhancer, self.output, overwrite=True)
        say(f"The enhancer is in {self.output}")
