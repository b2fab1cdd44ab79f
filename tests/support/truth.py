import numpy as np
import torch

from hgs_nerfstudio import Offset
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.synthetic.capture import build_street
from hgs_nerfstudio.synthetic.raycast import cast
from hgs_nerfstudio.synthetic.terrain import ground_height
from tests.support.helpers import SMALL_STREET

TRUTH = build_street(SMALL_STREET)
# On a flat, straight street the vehicle's axes are the world's: ahead is x, right is −y, up is z.
OFFSETS = {
    Offset(lateral=3.2): ([0, -3.2, 0], [0, 0, 0]),
    Offset(height=1): ([0, 0, 1], [0, 0, 0]),
    Offset(forward=2): ([2, 0, 0], [0, 0, 0]),
    Offset(pitch=5): ([0, 0, 0], [0, -5, 0]),
    Offset(yaw=6): ([0, 0, 0], [0, 0, -6]),
}


def true_ground():
    heights = [[ground_height(TRUTH.terrain, x, y) for y in range(-30, 31)] for x in range(-30, 131)]
    return Ground(torch.tensor(heights), torch.eye(3), torch.tensor([-30.0, -30, 0]), 1.0)


def cast_along(origin, rays):
    """The ray caster's colours and depths along any [H, W, 3] rays in the world."""
    solids = TRUTH.solids[np.abs(TRUTH.solids[:, 0] - origin[0]) < 70]
    everywhere = np.tile([0, 0, *rays.shape[1::-1]], (len(solids), 1))
    seen = cast(TRUTH.terrain, TRUTH.weather, origin.copy(), np.ascontiguousarray(rays), solids, everywhere)
    return seen[..., :3].clip(0, 1), seen[..., 3]
