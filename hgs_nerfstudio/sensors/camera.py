"""A camera of a rig."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.scene.layouts.transforms_lens import nerfstudio_lens
from hgs_nerfstudio.scene.lens import Lens
from hgs_nerfstudio.sensors.mount import Mount, require

USUAL_FOV = 70.0
MODELS = {"pinhole": "OPENCV", "rational": "FULL_OPENCV", "fisheye": "OPENCV_FISHEYE"}


@dataclass(frozen=True)
class RigCamera:
    mount: Mount = field(default_factory=Mount)
    size: tuple[int, int] = (480, 270)
    lens: Literal["pinhole", "rational", "fisheye"] = "pinhole"
    fov: float | None = None
    """Degrees across the picture, with its distortion. In place of `fx`."""
    fx: float | None = None
    fy: float | None = None
    cx: float | None = None
    cy: float | None = None
    k1: float = 0.0
    k2: float = 0.0
    k3: float = 0.0
    k4: float = 0.0
    k5: float = 0.0
    k6: float = 0.0
    p1: float = 0.0
    p2: float = 0.0

    def __post_init__(self) -> None:
        images.check_size(self.size, "A camera")
        widest = 360 if self.lens == "fisheye" else 180
        require(self.fov is None or self.fx is None, "a camera takes fov or fx, and not both")
        require(self.fov is None or 0 < self.fov < widest, f"the fov of a {self.lens} lens is below {widest} degrees")
        params = self.optics.params
        require(
            bool(np.isfinite(params).all()) and min(params[:2]) > 0, "a lens is finite, and its focal length positive"
        )

    def _lens(self, pinhole: tuple[float, ...]) -> Lens:
        return nerfstudio_lens(MODELS[self.lens], self.size, pinhole, vars(self))

    def _focal_for_fov(self) -> float:
        half = math.radians(self.fov or USUAL_FOV) / 2
        edge = np.array([[math.sin(half), 0, math.cos(half)]])
        reach = self._lens((1, 1, 0, 0)).project(edge if self.lens == "fisheye" else edge / edge[:, 2])[0, 0]
        return float(self.size[0] / 2 / reach)

    @property
    def optics(self) -> Lens:
        fx = self._focal_for_fov() if self.fx is None else self.fx
        usual = fx, self.size[0] / 2, self.size[1] / 2
        stated = zip((self.fy, self.cx, self.cy), usual, strict=True)
        return self._lens((fx, *(default if value is None else value for value, default in stated)))

    def frame(self, name: str, instant: Frame) -> Frame:
        """What it takes on the vehicle of `instant`, whose world is in metres."""
        lens = self.optics
        camera = lens.pinhole(instant.vehicle.pose @ self.mount.pose)
        renamed = replace(instant, name=f"{name}/{instant.name}", sensor=name, label=name, mask=None, sky=None)
        return replace(renamed, camera=camera, lens=lens, turns=0, keeps_lens=True)
