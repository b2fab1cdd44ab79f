"""What to write beside the pictures."""

from dataclasses import dataclass
from typing import Literal

from hgs_nerfstudio.errors import HgsError


@dataclass(frozen=True)
class Extras:
    depth: bool = False
    """Write depth/NAME.npy: float32 metres along the camera's axis, 0 for sky."""
    opacity: bool = False
    """Write opacity/NAME.png."""
    confidence: bool = False
    """Write confidence/NAME.png."""
    classes: bool = False
    """Write classes/NAME.png: 0 for sky, 1 for road, 2 for static, 3 for an actor and 4 for invented."""
    instances: bool = False
    """Write instances/NAME.png: 16-bit, with the number of the actor in each pixel, or 0."""
    labels: bool = False
    """Write labels/NAME.json: each actor's 3D box, velocity, visibility and 2D box."""
    lidar: Literal["bin", "ply"] | None = None
    """Write lidar/SENSOR/NAME in this format, from the rig's lidars, or else from one of 64 beams."""
    video: bool = False
    """Write an MP4 for each traversal and camera."""
    scene: bool = False
    """Write transforms.json, with poses, intrinsics and timestamps, so that the folder is itself a scene."""
    fps: int = 10
    """The frame rate of videos and camera paths."""

    def __post_init__(self) -> None:
        if self.fps < 1:
            raise HgsError(f"--fps is {self.fps}; it must be at least 1.")
