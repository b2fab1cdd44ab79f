"""One actor as it is fitted: its Gaussians, and smooth corrections to its trajectory and to the light on it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from hgs_nerfstudio.raster.types import SH_DC
from hgs_nerfstudio.runtime.devices import floats, upload
from hgs_nerfstudio.splats.adam import RowAdam
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.sides import draw_to_symmetry
from hgs_nerfstudio.traffic.trajectory import poses_from

RATES = {"means": 2e-3, "scales": 1.5e-2, "quats": 6e-3, "opacities": 6e-2, "features_dc": 3e-2}
CORRECTION_RATES = {"shifts": 8e-3, "turns": 2e-3, "lights": 1.5e-2}
# By the end of the run, the rates have fallen to this share.
FINAL_RATE = 0.2
# In seconds: the standard deviation over which a correction is spread.
SPREAD = 0.12
# What holds each correction near zero, where the photographs say nothing of it.
STIFFNESS = {"shifts": 2e-2, "turns": 0.2, "lights": 1e-3}
# In metres: how far a Gaussian may lie outside the box, and its largest standard deviation.
OVERHANG, LARGEST = 0.15, 0.15
# It counts as reaching this many standard deviations.
RIM = 1.0
# Fainter than this logit, it would not be drawn, and could never come back.
FAINTEST = -4.0
# The photographs say little of the shape of one that they show over fewer radians.
ONE_SIDED = 0.5


class Learner:
    def __init__(self, actor: Actor) -> None:
        for name in RATES:
            getattr(actor.gaussians, name).requires_grad_()
        self.start, count = actor, len(actor.trajectory.times)
        # They are few, and stay on the CPU.
        self.corrections = {name: torch.zeros(count, 3, requires_grad=True) for name in CORRECTION_RATES}
        self._rates = RATES | CORRECTION_RATES
        parameters = actor.gaussians._asdict() | self.corrections
        self._optimizer = RowAdam([{"params": [parameters[name]]} for name in self._rates], 0, 1e-15)

    def _corrections_at(self, times: np.ndarray) -> dict[str, Tensor]:
        gaps = torch.from_numpy((times[:, None] - self.start.trajectory.times) / SPREAD).float()
        shares = (-gaps.square() / 2).softmax(1)
        return {name: shares @ values for name, values in self.corrections.items()}

    def corrected(self, view: np.ndarray, time: float) -> tuple[Tensor, Tensor, Tensor]:
        """From a camera's pose in its first frame: that pose now, the light on it, and what the corrections cost."""
        corrections, device = self._corrections_at(np.array([time])), self.start.gaussians.means.device
        shift, turn, light = (values[0] for values in corrections.values())
        back = torch.linalg.matrix_exp(torch.linalg.cross(turn[None], torch.eye(3)))
        pose = torch.from_numpy(view[:3]).float()
        pose = back @ torch.cat([pose[:, :3], pose[:, 3:] - shift[:, None]], dim=1)
        cost = torch.stack([STIFFNESS[name] * values.square().sum() for name, values in corrections.items()]).sum()
        return upload(pose, device), upload(light.exp(), device), upload(cost, device)

    @torch.no_grad()
    def step(self, share_done: float) -> None:
        for group, rate in zip(self._optimizer.param_groups, self._rates.values(), strict=True):
            group["lr"] = rate * FINAL_RATE**share_done
        self._optimizer.step()
        self._optimizer.zero_grad()
        gaussians = self.start.gaussians
        reach = floats(self.start.size / 2 + [OVERHANG, OVERHANG, OVERHANG / 2], gaussians.means.device)
        gaussians.scales.clamp_(max=float(np.log(LARGEST)))
        reach = (reach - RIM * gaussians.scales.amax(1, keepdim=True).exp()).clamp(min=0)
        gaussians.means.clamp_(-reach, reach)
        if self.start.is_vehicle and np.linalg.norm(np.ptp(self.start.views, axis=0)) < ONE_SIDED:
            draw_to_symmetry(gaussians)
        gaussians.opacities.clamp_(min=FAINTEST)
        gaussians.features_dc.clamp_(min=-0.5 / SH_DC)

    @torch.no_grad()
    def actor(self) -> Actor:
        """As it is now. It shares the Gaussians."""
        times, poses = self.start.trajectory
        shifts, turns, lights = (values.double().numpy() for values in self._corrections_at(times).values())
        trajectory = self.start.trajectory._replace(
            poses=poses @ poses_from(Rotation.from_rotvec(turns).as_matrix(), shifts)
        )
        return replace(self.start, trajectory=trajectory, lights=np.exp(lights))

    def finished(self) -> Actor:
        """Without the Gaussians that have faded."""
        actor = self.actor()
        is_kept = actor.gaussians.opacities[:, 0] > FAINTEST + 1
        return actor.drawn_as(actor.gaussians.select(is_kept))

    def stored(self) -> dict[str, Any]:
        corrections = {name: values.detach() for name, values in self.corrections.items()}
        return {"start": self.start.stored(), "corrections": corrections, "optimizer": self._optimizer.state_dict()}

    @staticmethod
    def restored(stored: dict[str, Any], device: torch.device) -> "Learner":
        learner = Learner(Actor.restored(stored["start"]).to(device))
        for name, values in stored["corrections"].items():
            learner.corrections[name].data.copy_(values)
        learner._optimizer.load_state_dict(stored["optimizer"])
        return learner
