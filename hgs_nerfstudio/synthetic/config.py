"""What to generate."""

from dataclasses import dataclass
from typing import Literal

Route = Literal["left", "middle", "right", "opposite", "crossing"]


@dataclass
class CaptureConfig:
    seed: int = 0
    """Picks the trees, buildings, weather and traffic."""
    routes: tuple[Route, ...] = ("left", "middle", "right")
    """One traversal each: a lane, the right lane driven the other way, or the side road."""
    frames: int = 40
    """Frames a traversal and camera, 1.2 m apart."""
    width: int = 480
    height: int = 270
    camera_yaws: tuple[float, ...] = (0.0,)
    """The rig: one camera for each angle, in degrees to the right, each with an exposure of its own."""
    curve: float = 0.002
    """1 / radius in metres; positive bends left."""
    climb: float = 0.02
    """The steepest gradient."""
    camber: float = 0.015
    """The fall from the road's crown to its sides."""
    ground: bool = True
    """Without it, everything floats in the sky."""
    flaws: float = 0.0
    """How much a real capture's faults show, 1 being typical: the lens and the codec, and in the first traversal, pose
    error, wind and changing light."""
    layout: Literal["para-lane", "euvs"] = "para-lane"
    """euvs gives the poses in a tilted frame that is not metric, as COLMAP would."""
