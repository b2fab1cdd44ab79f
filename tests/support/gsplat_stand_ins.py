"""gsplat's CUDA kernels, each computed by torch, so that gsplat's own Python can run on the pretend GPU.

They are slow, and they keep the kernels' conventions: tiles, cut-offs, and stopping once a pixel is opaque.
"""

import torch
from gsplat.cuda import _torch_impl as formulas


def project(means, _, quats, scales, views, lenses, width, height, blur, near, far, __, compensates, ___):
    covariances, _ = formulas._quat_scale_to_covar_preci(quats.double(), scales.double(), compute_preci=False)
    radii, *rest = formulas._fully_fused_projection(
        means.double(), covariances, views.double(), lenses.double(), width, height, blur, near, far, compensates
    )
    return radii, *(None if values is None else values.float() for values in rest)


def harmonics(degree, directions, coefficients, _):
    return formulas._spherical_harmonics(degree, directions, coefficients)


def intersect_tiles(centres, radii, depths, _, __, ___, side, across, down, *____):
    """Each Gaussian's count of tiles, and for each pair its tile and its Gaussian: by tile, and then by depth."""
    order = depths[0].argsort(stable=True)
    centres, radii = centres[0, order], radii[0, order, None]
    first, end = ((centres - radii) / side).floor(), ((centres + radii) / side).ceil()
    places = torch.cartesian_prod(torch.arange(down), torch.arange(across)).flip(1)[:, None]
    is_touched = ((first <= places) & (places < end) & (radii > 0)).all(-1)
    tiles, ranks = is_touched.nonzero().unbind(1)
    return is_touched.sum(0)[order.argsort()][None], tiles, order[ranks]


def tile_offsets(tiles, _, across, down):
    return torch.searchsorted(tiles, torch.arange(down * across)).view(1, down, across)


def composite(centres, conics, colours, opacities, _, __, width, height, side, offsets, members, wants_absgrad):
    if wants_absgrad:
        centres.absgrad = torch.zeros_like(centres)
    pulls = getattr(centres, "absgrad", None)
    within = torch.cartesian_prod(torch.arange(side), torch.arange(side)).flip(1) + 0.5
    values, (down, across) = torch.cat([colours[0], torch.ones_like(opacities[0, :, None])], dim=1), offsets.shape[1:]

    def tile(number, ids):
        away = centres[0, ids, None] - (within + side * torch.tensor([number % across, number // across]))
        if wants_absgrad and away.requires_grad:
            away.register_hook(lambda gradient: record_pull(ids, gradient))
        (x, y), (a, b, c) = away.unbind(-1), conics[0, ids, None].unbind(-1)
        alphas = (opacities[0, ids, None] * torch.exp(-0.5 * (a * x * x + c * y * y) - b * x * y)).clamp(max=0.999)
        alphas = alphas * (alphas >= 1 / 255)
        light_left = torch.cumprod(1 - alphas, dim=0)
        return (alphas * light_left / (1 - alphas) * (light_left > 1e-4)).T @ values[ids]

    def record_pull(ids, gradient):
        with torch._C.DisableTorchFunction():
            pulls[0].index_add_(0, ids, gradient.abs().sum(1))

    lists = members.tensor_split(offsets.flatten()[1:])
    tiles = torch.stack([tile(number, ids) for number, ids in enumerate(lists)]).view(down, across, side, side, -1)
    image = tiles.transpose(1, 2).reshape(1, down * side, across * side, -1)[:, :height, :width]
    return image[..., :-1].contiguous(), image[..., -1:].contiguous()
