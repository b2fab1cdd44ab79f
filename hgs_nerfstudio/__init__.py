"""Hybrid Gaussian splatting: a recorded street, seen from other lanes, directions and vehicles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from hgs_nerfstudio.errors import HgsError
    from hgs_nerfstudio.geometry.camera import Camera
    from hgs_nerfstudio.geometry.offset import Offset
    from hgs_nerfstudio.run import Rendering, Run
    from hgs_nerfstudio.sensors.camera import RigCamera
    from hgs_nerfstudio.sensors.lidar import Lidar
    from hgs_nerfstudio.sensors.mount import Mount
    from hgs_nerfstudio.sensors.rig import Rig
    from hgs_nerfstudio.street.classes import PixelClass
    from hgs_nerfstudio.traffic.scenario import Edit

__all__ = [
    "Camera",
    "Edit",
    "HgsError",
    "Lidar",
    "Mount",
    "Offset",
    "PixelClass",
    "Rendering",
    "Rig",
    "RigCamera",
    "Run",
]
_HOMES = {
    "Camera": "geometry.camera",
    "Edit": "traffic.scenario",
    "HgsError": "errors",
    "Lidar": "sensors.lidar",
    "Mount": "sensors.mount",
    "PixelClass": "street.classes",
    "Rig": "sensors.rig",
    "RigCamera": "sensors.camera",
    "Offset": "geometry.offset",
    "Rendering": "run",
    "Run": "run",
}

gymnasium.register("HybridGS/Street-v0", f"{__name__}.simulation.environment:StreetEnv")


def __getattr__(name: str) -> Any:
    """Imports on first use, since `hgs --help` and the tensor code must not wait for nerfstudio."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
