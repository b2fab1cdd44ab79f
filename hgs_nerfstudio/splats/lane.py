"""Clearing the driven lane of floaters: Gaussians that drifted over it to paint the road's glare. In metres."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.splats.priors import TRANSPARENT_LOGIT
from hgs_nerfstudio.splats.start import Part

# The lane is looked at this far to each side of a drive, and this high.
HALF_WIDTH, HEIGHT = 2.3, 2.2
# A depth map sees through a point that is under this share of its depth, and vouches for one that is not much further.
THROUGH, BEHIND = 0.88, 1.12
# A floater is seen through this many times, and as many again for each time that it is vouched for.
VOTES = 5
# The shares of a run at which the lane is cleared, besides its end.
SHARES = (0.5, 0.8)


def is_due(step: int, total_steps: int) -> bool:
    return step in (int(share * total_steps) for share in SHARES)


@torch.no_grad()
def clear_lane(
    gaussians: Gaussians,
    parts: Tensor,
    ground: Ground,
    carriageways: Sequence[Carriageway],
    depth_maps: Iterable[tuple[Camera, Tensor]],
) -> None:
    """The maps hold inverse depths, and are NaN where unknown."""
    rows = ((parts == Part.OBJECT) & (ground.height_above(gaussians.means) < HEIGHT)).nonzero()[:, 0]
    points = gaussians.means[rows].cpu()
    is_in_lane = torch.stack([way.course.locate(points)[1].abs() < HALF_WIDTH for way in carriageways]).any(0)
    points, votes = points[is_in_lane], torch.zeros(int(is_in_lane.sum()))
    for camera, inverse_depth in depth_maps:
        found, depths, inside = camera.resized(*inverse_depth.shape[::-1]).look_up(inverse_depth, points)
        shares = (found * depths).where(inside, torch.nan)
        votes += (shares < THROUGH).float() - VOTES * ((shares >= THROUGH) & (shares < BEHIND))
    gaussians.opacities[rows[is_in_lane.to(rows.device)][(votes >= VOTES).to(rows.device)]] = TRANSPARENT_LOGIT
