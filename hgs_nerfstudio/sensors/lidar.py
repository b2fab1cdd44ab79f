"""A spinning lidar. A sweep is taken at one instant."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hgs_nerfstudio.geometry.fan import Fan
from hgs_nerfstudio.sensors.mount import Mount, require
from hgs_nerfstudio.street.picture import picture_through
from hgs_nerfstudio.street.street import Street

# In pixels: of the pinholes whose depths the beams read.
FOCAL = 450.0
MOST_BEAMS, MOST_COLUMNS = 512, 16_384
# Its columns are a lidar's axes, which are ahead, left and up, in a camera's.
AXES = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


class Scan(NamedTuple):
    """Each picture has a row for each beam, from the top, and its columns run clockwise from straight behind."""

    ranges: np.ndarray
    """[B, C] metres; 0 where nothing returns"""
    directions: np.ndarray
    """[B, C, 3] with x ahead, y left and z up"""
    intensity: np.ndarray
    """[B, C] from 0 to 1: the surface's brightness, which stands in for its reflectance"""
    classes: np.ndarray
    confidence: np.ndarray
    pose: np.ndarray
    """[4, 4] lidar to world"""

    def points(self) -> np.ndarray:
        """[N, 4] float32 x, y, z and intensity of the returns, as KITTI has them."""
        columns = np.dstack([self.directions * self.ranges[..., None], self.intensity])
        return columns[self.ranges > 0].astype(np.float32)


@dataclass(frozen=True)
class Lidar:
    """By default, about a Velodyne HDL-64E's pattern."""

    mount: Mount = field(default_factory=Mount)
    beams: int = 64
    lowest: float = -24.8
    highest: float = 2.0
    """Degrees up. The beams are evenly spaced between these."""
    elevations: tuple[float, ...] = ()
    """Each beam's degrees up, in place of those three."""
    columns: int = 2048
    range: float = 120.0
    """Metres."""

    def __post_init__(self) -> None:
        require(1 <= (len(self.elevations) or self.beams) <= MOST_BEAMS, f"a lidar has 1 to {MOST_BEAMS} beams")
        require(1 <= self.columns <= MOST_COLUMNS, f"a lidar has 1 to {MOST_COLUMNS:,} columns")
        require(bool((np.abs(self._degrees_up()) <= 90).all()), "a beam points from −90 to 90 degrees up")
        require(self.range > 0, "a lidar's range is a positive number of metres")

    def _degrees_up(self) -> np.ndarray:
        return np.sort(self.elevations or np.linspace(self.lowest, self.highest, self.beams))[::-1]

    @cached_property
    def directions(self) -> np.ndarray:
        left, up = np.meshgrid(np.linspace(np.pi, -np.pi, self.columns, endpoint=False), np.radians(self._degrees_up()))
        return np.dstack([np.cos(up) * np.cos(left), np.cos(up) * np.sin(left), np.sin(up)])

    @cached_property
    def _fan(self) -> Fan:
        return Fan(self.directions @ AXES.T, FOCAL)

    def scan(self, street: Street, vehicle: np.ndarray, time: float | None) -> Scan:
        """From the vehicle at this pose in the street's frame."""
        pose = vehicle @ self.mount.pose
        picture = picture_through(street, self._fan, pose, time)
        ranges = picture.surface_depth()
        maps = ranges.where(ranges <= self.range, 0), picture.rgb.mean(-1), picture.classes, picture.confidence
        found, *others = (values.cpu().numpy() for values in maps)
        return Scan._make([found, self.directions, *others, np.c_[pose[:, :3] @ AXES, pose[:, 3]]])
