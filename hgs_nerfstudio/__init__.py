"""Hybrid Gaussian splatting: a recorded street, seen from other lanes, directions and vehicles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hgs_nerfstudio.errors import HgsError
    from hgs_nerfstudio.geometry.camera import Camera
    from hgs_nerfstudio.geometry.offset import Offset
    from hgs_nerfstudio.run import Rendering, Run
    from hgs_nerfstudio.traffic.scenario import Edit

__all__ = ["Camera", "Edit", "HgsError", "Offset", "Rendering", "Run"]
_HOMES = {
    "Camera": "geometry.camera",
    "Edit": "traffic.scenario",
    "HgsError": "errors",
    "Offset": "geometry.offset",
    "Rendering": "run",
    "Run": "run",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, since `hgs --help` and the tensor code must not wait for nerfstudio."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
