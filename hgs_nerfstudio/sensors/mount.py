"""Where a sensor sits on a vehicle."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.poses import pose_from


def require(is_right: bool, rule: str) -> None:
    if not is_right:
        raise HgsError(f"A sensor is not valid: {rule}.")


@dataclass(frozen=True)
class Mount:
    """From the place of the recording's front camera, looking level along the vehicle. In metres and degrees."""

    lateral: float = 0.0
    """To the right."""
    height: float = 0.0
    forward: float = 0.0
    yaw: float = 0.0
    """To the right."""
    pitch: float = 0.0
    """Then nose up."""
    roll: float = 0.0
    """Then right side down."""

    def __post_init__(self) -> None:
        require(bool(np.isfinite(astuple(self)).all()), "a mount's numbers are finite")

    @property
    def pose(self) -> np.ndarray:
        """[4, 4] sensor to vehicle. Both have x right, y down and z ahead."""
        turn = Rotation.from_euler("YXZ", [self.yaw, self.pitch, self.roll], degrees=True).as_matrix()
        return pose_from(turn, np.array([self.lateral, -self.height, self.forward]))
