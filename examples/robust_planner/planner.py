"""A small network from one picture to three waypoints, and the ways of training it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from examples.robust_planner.drives import HORIZONS, SPEED, Samples

WIDTHS, FEATURES, BATCH, RATE = (3, 16, 32, 48, 64), 128, 24, 3e-3
# The standard deviation of the logarithm of each colour's gain, in every way of training.
TINT = 0.15
MIRRORED = torch.tensor([-1.0, 1.0])
STRAIGHT_ON = torch.tensor([[0, SPEED * time] for time in HORIZONS])


class Recipe(NamedTuple):
    second_view: str
    """The source of the picture that each step takes beside a recorded one."""
    distillation: float = 0.0
    """The weight that draws the second's features toward the first's."""


RECIPES = {
    "Recorded frames": Recipe("recorded"),
    "With renders": Recipe("splats"),
    "With renders, distilled": Recipe("splats", 1.0),
    "With enhanced renders": Recipe("enhanced"),
    "With enhanced renders, distilled": Recipe("enhanced", 1.0),
}


class Planner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        stages = (
            layer
            for before, after in pairwise(WIDTHS)
            for layer in (nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU())
        )
        self.encoder = nn.Sequential(*stages, nn.Flatten(), nn.LazyLinear(FEATURES), nn.ReLU())
        self.head = nn.Linear(FEATURES, STRAIGHT_ON.numel())

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """[N, H, W, 3] to waypoints, and the features behind them."""
        levels = pictures.permute(0, 3, 1, 2)
        features = self.encoder(levels / levels.mean((1, 2, 3), keepdim=True) - 1)
        return STRAIGHT_ON + self.head(features).view(-1, *STRAIGHT_ON.shape), features


def _batch(samples: Samples, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Recorded pictures and then their second views, tinted, with half of the pairs mirrored."""
    rows, is_mirrored = torch.randint(len(samples.waypoints), (BATCH,)), (torch.arange(BATCH) % 2 == 1).repeat(2)
    sources = (torch.from_numpy(samples.pictures[name]) for name in ("recorded", recipe.second_view))
    pictures = torch.cat([own[rows, torch.randint(own.shape[1], (BATCH,))] for own in sources]).float()
    waypoints = torch.from_numpy(samples.waypoints)[rows].repeat(2, 1, 1)
    pictures[is_mirrored], waypoints[is_mirrored] = pictures[is_mirrored].flip(2), waypoints[is_mirrored] * MIRRORED
    return pictures * (TINT * torch.randn(2 * BATCH, 1, 1, 3)).exp(), waypoints


def trained(samples: Samples, recipe: Recipe, seed: int, steps: int) -> Planner:
    torch.manual_seed(seed)
    planner = Planner()
    planner(_batch(samples, recipe)[0])
    optimizer = torch.optim.AdamW(planner.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, total_steps=steps)
    for _ in range(steps):
        pictures, waypoints = _batch(samples, recipe)
        planned, features = planner(pictures)
        recorded, second = features.chunk(2)
        loss = F.l1_loss(planned, waypoints) + recipe.distillation * F.mse_loss(second, recorded.detach())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return planner.eval()


@torch.no_grad()
def errors_of(planner: Planner, samples: Samples) -> np.ndarray:
    """[rigs, horizons] the mean L2 error in metres."""
    planned = (planner(torch.from_numpy(own[:, 0]).float())[0].numpy() for own in samples.pictures.values())
    return np.stack([np.linalg.norm(own - samples.waypoints, axis=-1).mean(0) for own in planned])


def trial(taught: Samples, held_out: Samples, recipe: Recipe, seed: int, steps: int) -> np.ndarray:
    return errors_of(trained(taught, recipe, seed, steps), held_out)
