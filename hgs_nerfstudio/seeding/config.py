"""Seeding's options, apart from its code so that command lines load quickly."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class SeedConfig:
    """Where the first Gaussians go."""

    points: Literal["dense", "sparse", "given", "lidar"] = "dense"
    """dense: multi-view stereo. sparse: triangulated features. given: the scene's own cloud. lidar: the scene's
    sweeps alone, or Para-Lane's merged cloud."""
    max_image_size: int = 1920
    """Longest side, in pixels, of the depth maps, whatever size trains. Features are found at up to a third more."""
    max_features: int = 8192
    """SIFT features a frame."""
    adjust_poses: bool = True
    """Correct training poses that jitter against the images or the lidar, keeping the drive as a whole where it is."""
    max_points: int = 3_000_000
    """A larger cloud is thinned at random to this many."""
    lidar: bool = True
    """Where a drive has sweeps, they join dense stereo in the seed points, the ground and the depth loss."""


def lite_seed() -> SeedConfig:
    return SeedConfig(max_image_size=960, max_features=2048, max_points=500_000)
