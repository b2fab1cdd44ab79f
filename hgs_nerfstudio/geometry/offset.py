"""Where another vehicle's cameras are, relative to the recorded one's."""

import math
from dataclasses import astuple, dataclass

from hgs_nerfstudio.errors import HgsError


@dataclass(frozen=True)
class Offset:
    lateral: float = 0.0
    """Metres to the right."""
    height: float = 0.0
    """Metres up."""
    forward: float = 0.0
    """Metres ahead."""
    pitch: float = 0.0
    """Degrees, nose up."""
    yaw: float = 0.0
    """Degrees to the right."""
    lane_change: float = 0.0
    """Reach the lateral offset smoothly, over this many metres of the drive."""
    lane_change_start: float = 0.0
    """Metres into the drive at which the lane change begins."""

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, astuple(self))) or self.lane_change < 0:
            raise HgsError(f"{self} is not valid: offsets must be finite, and a lane change's length positive.")

    def __add__(self, other: "Offset") -> "Offset":
        return Offset(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __bool__(self) -> bool:
        return any(astuple(self))
