"""A rigid thing that moves through a street."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from hgs_nerfstudio.geometry.box import Box
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.traffic.trajectory import Trajectory

# In metres: anything this wide has four wheels, and two sides that mirror each other.
VEHICLE_WIDTH = 1.3
ARRAYS = ("size", "lights", "views")


@dataclass(frozen=True, eq=False)
class Actor:
    number: int
    """From 1. Labels and scenarios know it by this."""
    kind: str | None
    """Its class, if the dataset gave one."""
    track: str | None
    """The dataset's name for it, if it has one."""
    size: np.ndarray
    """[3] length, width and height in metres"""
    trajectory: Trajectory
    lights: np.ndarray
    """[K, 3] factors on its colours at each of the trajectory's times, as it drives through sun and shade"""
    gaussians: Gaussians
    """In metres, in the frame of its box."""
    views: np.ndarray
    """[V, 3] the directions, in that frame, from which the recording saw it"""

    @property
    def is_vehicle(self) -> bool:
        return bool(self.size[1] >= VEHICLE_WIDTH)

    def box_at(self, time: float) -> Box | None:
        """None while it is not in the street."""
        return Box(self.trajectory.pose_at(time), self.size) if self.trajectory.covers(time) else None

    def lights_at(self, times: np.ndarray | float) -> np.ndarray:
        return np.stack([np.interp(times, self.trajectory.times, channel) for channel in self.lights.T], axis=-1)

    def drawn_as(self, gaussians: Gaussians) -> "Actor":
        return replace(self, gaussians=gaussians)

    def to(self, device: torch.device) -> "Actor":
        return self.drawn_as(Gaussians(*(values.detach().to(device) for values in self.gaussians)))

    def stored(self) -> dict[str, Any]:
        """Tensors and plain values alone."""
        arrays = {name: getattr(self, name) for name in ARRAYS} | self.trajectory._asdict()
        tensors = {name: torch.from_numpy(values) for name, values in arrays.items()}
        names = {"number": self.number, "kind": self.kind, "track": self.track}
        return names | tensors | self.to(torch.device("cpu")).gaussians._asdict()

    @staticmethod
    def restored(stored: dict[str, Any]) -> "Actor":
        gaussians = Gaussians(*(stored[name] for name in Gaussians._fields))
        gaussians.check_shapes(len(gaussians.means))
        size, lights, views = (stored[name].numpy() for name in ARRAYS)
        trajectory = Trajectory(*(stored[name].numpy() for name in Trajectory._fields))
        return Actor(stored["number"], stored["kind"], stored["track"], size, trajectory, lights, gaussians, views)
