"""The rasteriser's slow twin: every Gaussian against every pixel, in float64, on gsplat's own torch formulas."""

import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _quat_scale_to_covar_preci, _spherical_harmonics


def render_densely(gaussians, camera, settings, pose):
    """Colour, depth, alpha, radii, and the [N, H, W, 2] offsets whose gradient is each pixel's pull on each centre."""
    view = torch.linalg.inv(torch.cat([pose, pose.new_tensor([[0, 0, 0, 1]])]))
    covariances, _ = _quat_scale_to_covar_preci(gaussians.quats, gaussians.scales.exp(), compute_preci=False)
    projected = _fully_fused_projection(
        gaussians.means,
        covariances,
        view[None],
        pose.new_tensor(camera.matrix)[None],
        *camera.size,
        near_plane=settings.near,
        calc_compensations=True,
    )
    radii, centres, depths, conics, compensations = (value[0] for value in projected)
    coefficients = torch.cat([gaussians.features_dc[:, None], gaussians.features_rest], dim=1)
    used = coefficients[:, : (settings.sh_degree + 1) ** 2]
    colours = (_spherical_harmonics(settings.sh_degree, gaussians.means - pose[:, 3], used) + 0.5).clamp(min=0)
    values = torch.cat([colours, (1 / depths if settings.inverse_depth else depths)[:, None]], dim=1)
    opacities = gaussians.opacities.sigmoid()[:, 0] * (compensations if settings.antialiased else 1)

    pixels = torch.stack(torch.meshgrid(torch.arange(camera.width), torch.arange(camera.height), indexing="xy"), -1)
    offsets = centres[:, None, None] - (pixels + 0.5)
    offsets.retain_grad()
    dx, dy = offsets.unbind(-1)
    a, b, c = conics[:, None, None].unbind(-1)
    alphas = (opacities[:, None, None] * torch.exp(-0.5 * (a * dx**2 + c * dy**2) - b * dx * dy)).clamp(max=0.999)
    first, end = ((centres - radii[:, None]) / 16).floor(), ((centres + radii[:, None]) / 16).ceil()
    in_tiles = ((pixels // 16 >= first[:, None, None]) & (pixels // 16 < end[:, None, None])).all(-1)
    order = depths.argsort()
    alphas = (alphas * (in_tiles & (alphas >= 1 / 255) & (radii > 0)[:, None, None]))[order]
    after = torch.cumprod(1 - alphas, dim=0)
    weights = alphas * after / (1 - alphas) * (after > 1e-4)
    image = torch.einsum("nhw,nc->hwc", weights, values[order])
    return image[..., :3], image[..., 3:], weights.sum(0)[..., None], radii, offsets
