"""Gaussians in another frame of reference, and as a standard splat PLY."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from gsplat.cuda._torch_impl import _eval_sh_bases_fast

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.scene.clouds import write_ply

# Past this many units from the origin, float32 positions are coarser than a millimetre.
FLOAT32_REACH = 16_000


def _harmonics_rotation(rotation: np.ndarray, bands: int) -> torch.Tensor:
    """[K, K] that gives the coefficients of the turned colours. Harmonics rotate linearly, so a fit is exact."""
    directions = F.normalize(torch.randn(64, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0)))
    before, after = (
        _eval_sh_bases_fast(bands + 1, x)[:, 1:] for x in (directions, directions @ torch.tensor(rotation.T))
    )
    return (torch.linalg.pinv(after) @ before).float()


@torch.no_grad()
def transformed(gaussians: Gaussians, change: Similarity) -> Gaussians:
    """Their means come in float64."""
    means, scales, quats, opacities, dc, rest = (values.detach().cpu() for values in gaussians)
    turn = torch.tensor(quaternions.from_matrix(change.rotation)).float()
    colours = torch.kron(_harmonics_rotation(change.rotation, rest.shape[1]).contiguous(), torch.eye(3))
    return Gaussians(
        torch.from_numpy(change.points(means.double().numpy())),
        scales + float(np.log(change.scale)),
        quaternions.multiply(turn[None], F.normalize(quats)),
        opacities,
        dc,
        (rest.flatten(1) @ colours.T).view(rest.shape),
    )


def write_splat_ply(path: Path, gaussians: Gaussians, is_invented: torch.Tensor) -> None:
    means, scales, quats, opacities, dc, rest = gaussians
    # The sky dome is far out but need not be exact, so the median decides.
    means = means.double() if means.abs().median(0).values.max() > FLOAT32_REACH else means.float()

    def numbered(name: str, values: torch.Tensor) -> dict[str, torch.Tensor]:
        return {" ".join(f"{name}_{index}" for index in range(values.shape[1])): values} if values.shape[1] else {}

    columns = {"x y z": means, "nx ny nz": torch.zeros(len(means), 3)} | numbered("f_dc", dc)
    columns |= numbered("f_rest", rest.transpose(1, 2).flatten(1)) | {"opacity": opacities}
    columns |= numbered("scale", scales) | numbered("rot", quats) | {"invented": is_invented.cpu().float()[:, None]}
    write_ply(path, {names: values.numpy() for names, values in columns.items()})
