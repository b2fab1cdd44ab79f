"""Adding Gaussians where the picture pulls hardest, within a budget, and removing those that have faded."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from gsplat.strategy import ops
from torch import Tensor, nn

from hgs_nerfstudio.raster.types import Raster
from hgs_nerfstudio.splats.start import Part

# A Gaussian that has been wider on screen than this radius, in pixels, is split; a smaller one is copied.
SPLIT_RADIUS = 4.0
# However short the run, it has this many rounds of growth, and this many between two resets of opacity.
MIN_ROUNDS, MIN_ROUNDS_BETWEEN_RESETS = 10, 3
# A reset leaves this many times the least opacity that survives.
RESET_MARGIN = 2
# What is gathered between two rounds: the summed pull on a Gaussian, the views that pulled, and its widest radius.
STATISTICS = ("pull", "views", "radius")

Optimizers = dict[str, torch.optim.Optimizer]
Ledger = dict[str, Tensor]
"""The strategy's state: a row for each Gaussian, which its children inherit.

Beside STATISTICS it holds each one's `parts`, its `reach` from the cameras, and the `paint` that it started with.
"""


class Schedule(NamedTuple):
    """Rounds come every `interval` steps, after step `first` and up to step `last`."""

    first: int
    last: int
    interval: int
    rounds_between_resets: int
    """0 for no resets of opacity."""

    @staticmethod
    def between(first: int, last: int, longest_interval: int, steps_between_resets: int) -> "Schedule":
        interval = max(1, min(longest_interval, (last - first) // MIN_ROUNDS))
        rounds = max(MIN_ROUNDS_BETWEEN_RESETS, steps_between_resets // interval) if steps_between_resets else 0
        return Schedule(first, last, interval, rounds)

    def is_round(self, step: int) -> bool:
        return self.first < step <= self.last and step % self.interval == 0

    def rounds_left(self, step: int) -> int:
        """With this step's."""
        return (self.last - step) // self.interval + 1

    def resets_opacity(self, step: int) -> bool:
        """Never in the last round, after which nothing would clear the faded away."""
        is_due = self.rounds_between_resets > 0 and step // self.interval % self.rounds_between_resets == 0
        return is_due and self.rounds_left(step) > 1


@dataclass(frozen=True)
class Growth:
    """A strategy in gsplat's manner: it holds options alone, and is handed its state at each step."""

    schedule: Schedule
    budget: int
    """The most Gaussians that there may be."""
    min_pull: float
    min_opacity: float

    @staticmethod
    def initialize_state(parts: Tensor, reach: Tensor, paint: Tensor) -> Ledger:
        return {"parts": parts, "reach": reach, "paint": paint} | {name: torch.zeros_like(reach) for name in STATISTICS}

    @torch.no_grad()
    def step_post_backward(
        self, params: nn.ParameterDict, optimizers: Optimizers, state: Ledger, step: int, raster: Raster
    ) -> bool:
        """Returns whether it has replaced the parameters."""
        if step <= self.schedule.last:
            _record_view(state, raster)
        if not self.schedule.is_round(step):
            return False
        self._prune(params, optimizers, state)
        # Each round takes an equal share of the room that is left.
        room = max(0, self.budget - len(params["means"])) // self.schedule.rounds_left(step)
        self._grow(params, optimizers, state, room)
        if self.schedule.resets_opacity(step):
            self._reset_opacity(params["opacities"], state["parts"])
        return True

    def _prune(self, params: nn.ParameterDict, optimizers: Optimizers, state: Ledger) -> None:
        """Size is no reason to go: distant things and the sky are large."""
        is_visible = params["opacities"][:, 0].sigmoid() >= self.min_opacity
        ops.remove(params, optimizers, state, ~is_visible)

    def _grow(self, params: nn.ParameterDict, optimizers: Optimizers, state: Ledger, room: int) -> None:
        """Double the objects that are pulled hardest."""
        pull = state["pull"] / state["views"].clamp(min=1) * (state["parts"] == Part.OBJECT)
        count = min(int((pull > self.min_pull).sum()), room)
        is_chosen = torch.zeros_like(pull, dtype=torch.bool).index_fill_(0, pull.topk(count).indices, True)
        is_split = is_chosen & (state["radius"] > SPLIT_RADIUS)
        ops.duplicate(params, optimizers, state, is_chosen & ~is_split)
        copies = len(params["means"]) - len(is_split)
        ops.split(params, optimizers, state, nn.functional.pad(is_split, (0, copies)))
        for name in STATISTICS:
            state[name].zero_()

    def _reset_opacity(self, logits: Tensor, parts: Tensor) -> None:
        """Fade every object, so that those that are not needed fall away."""
        faded = logits.clamp(max=torch.tensor(RESET_MARGIN * self.min_opacity).logit().item())
        logits.copy_(faded.where(parts[:, None] == Part.OBJECT, logits))


@torch.no_grad()
def remove_faintest(params: nn.ParameterDict, optimizers: Optimizers, state: Ledger, count: int) -> None:
    """Of the objects, which must be more than `count`. The road and the sky would be left with holes."""
    is_object = state["parts"] == Part.OBJECT
    faintest = params["opacities"][:, 0].where(is_object, torch.inf).topk(count, largest=False).indices
    ops.remove(params, optimizers, state, torch.zeros_like(is_object).index_fill_(0, faintest, True))


def _record_view(state: Ledger, raster: Raster) -> None:
    height, width = raster.alpha.shape[:2]
    # In gsplat's units, where the image spans −1 to 1, so that its thresholds carry over.
    x, y = raster.screen_gradient().unbind(1)
    pull = torch.hypot(x * (width / 2), y * (height / 2))
    state["pull"].index_add_(0, raster.visible, pull)
    state["views"].index_add_(0, raster.visible, (pull > 0).float())
    state["radius"].scatter_reduce_(0, raster.visible, raster.radii, "amax")
