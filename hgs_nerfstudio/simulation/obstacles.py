"""What stands in a car's way in the street: cells of the ground with enough Gaussians above them."""

import numpy as np
import torch
from scipy.spatial import KDTree

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.simulation.bicycle import BODY
from hgs_nerfstudio.simulation.footprints import Footprints
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.street import Street

# In metres: a cell's side, and the heights between which a car would strike something.
CELL, HEIGHTS = 0.25, (0.4, 1.5)
# A cell is solid if its Gaussians would hide this many square metres, as a pole does.
SOLID_AREA = 0.1
# In metres. The recording drove through here, so nothing stands within this of its car.
CLEARANCE = 0.3


class Obstacles:
    @torch.no_grad()
    def __init__(self, street: Street, ground: Ground, driven: np.ndarray) -> None:
        """`driven` holds [K, 4, 4] poses that the recording's car took."""
        gaussians = street.gaussians
        heights = ground.to(gaussians.means.device).height_above(gaussians.means)
        is_object = (street.parts == Part.OBJECT) | (street.parts == Part.INVENTED_OBJECT)
        is_low = is_object & (heights > HEIGHTS[0]) & (heights < HEIGHTS[1])
        widest = gaussians.scales[is_low].exp().clamp(max=CELL).sort().values[:, 1:]
        areas = 2 * torch.pi * widest.prod(1) * gaussians.opacities[is_low, 0].sigmoid()
        cells, rows = np.unique(gaussians.means[is_low, :2].cpu().numpy() // CELL, axis=0, return_inverse=True)
        places = (cells[np.bincount(rows, areas.cpu().numpy()) > SOLID_AREA] + 0.5) * CELL
        nearest = driven[KDTree(driven[:, :2, 3]).query(places)[1]]
        self.places = places[~Footprints.under(nearest, BODY + 2 * CLEARANCE).overlap(_as_points(places))]
        self._tree = KDTree(self.places)

    def touch(self, car: Footprints) -> bool:
        near = self.places[self._tree.query_ball_point(car.centres, np.linalg.norm(car.sizes) / 2)]
        return bool(car.overlap(_as_points(near)).any())


def _as_points(places: np.ndarray) -> Footprints:
    return Footprints(places, np.broadcast_to([1.0, 0.0], places.shape), np.zeros(2))
