"""The gsplat back end."""

import importlib.util
import os
import shutil
from functools import cache
from pathlib import Path

import gsplat
import torch
from torch import Tensor

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.raster.types import Gaussians, Raster, Settings


@cache
def require_toolkit() -> None:
    """Stop before any long work if gsplat, which compiles on first use, has no compiler."""
    if importlib.util.find_spec("gsplat.csrc") is not None:
        return
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise HgsError(
            f"gsplat needs nvcc to build its GPU kernels, and none is on PATH. Install CUDA toolkit "
            f"{torch.version.cuda} and put its bin folder on PATH, or set CUDA_VISIBLE_DEVICES= to run on the CPU."
        )
    if not (os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")):
        from torch.utils import cpp_extension

        # torch takes the toolkit to be beside nvcc even when that is a symbolic link.
        cpp_extension.CUDA_HOME = os.environ["CUDA_HOME"] = str(Path(nvcc).resolve().parents[1])


def rasterize_cuda(gaussians: Gaussians, camera: Camera, settings: Settings, pose: Tensor) -> Raster:
    require_toolkit()
    means, rotation, centre = gaussians.means, pose[:, :3], pose[:, 3]
    view = torch.cat([rotation.T, -rotation.T @ centre[:, None]], dim=1)
    offsets = means - centre
    depth = (offsets @ rotation[:, 2:]).clamp(min=settings.near)
    # The colours are evaluated here because gsplat's own depth channel cannot be inverted.
    bands = gaussians.features_rest[:, : (settings.sh_degree + 1) ** 2 - 1]
    coefficients = torch.cat([gaussians.features_dc[:, None], bands], dim=1)
    rgb = gsplat.spherical_harmonics(settings.sh_degree, offsets, coefficients)
    image, alpha, info = gsplat.rasterization(
        means=means,
        quats=gaussians.quats,
        scales=gaussians.scales.exp(),
        opacities=gaussians.opacities.sigmoid()[:, 0],
        colors=torch.cat([(rgb + 0.5).clamp(min=0), 1 / depth if settings.inverse_depth else depth], dim=1),
        viewmats=torch.cat([view, view.new_tensor([[0, 0, 0, 1]])])[None],
        Ks=view.new_tensor(camera.matrix)[None],
        width=camera.width,
        height=camera.height,
        near_plane=settings.near,
        packed=False,
        absgrad=settings.absgrad,
        rasterize_mode="antialiased" if settings.antialiased else "classic",
    )
    centres, visible = info["means2d"], info["radii"][0].nonzero()[:, 0]
    if centres.requires_grad:
        centres.retain_grad()
    return Raster(
        image[0, ..., :3],
        image[0, ..., 3:],
        alpha[0],
        visible,
        info["radii"][0, visible].float(),
        lambda: (centres.absgrad if settings.absgrad else centres.grad)[0, visible],
    )
