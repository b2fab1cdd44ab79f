"""One rasteriser call with two back ends: gsplat on CUDA, Numba on the CPU."""

from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.raster.types import Gaussians, Raster, Settings
from hgs_nerfstudio.runtime.devices import floats

__all__ = ["Gaussians", "Raster", "Settings", "rasterize"]


def rasterize(gaussians: Gaussians, camera: Camera, settings: Settings, pose: Tensor | None = None) -> Raster:
    """Render the Gaussians on their own device. A rigid [3, 4] `pose` replaces the camera's, and gets a gradient."""
    if pose is None:
        pose = floats(camera.pose[:3], gaussians.means.device)
    if gaussians.means.is_cuda:
        from hgs_nerfstudio.raster.cuda import rasterize_cuda

        return rasterize_cuda(gaussians, camera, settings, pose)
    from hgs_nerfstudio.raster.cpu import rasterize_cpu

    return rasterize_cpu(gaussians, camera, settings, pose)
