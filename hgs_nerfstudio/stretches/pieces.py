"""A stretch once it is fitted. All of a drive's are in one frame of metres, and on one clock."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.scene.frame import Frame, cameras_of
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.street import Street

# In metres. Another stretch's cameras are rivals for a Gaussian if they stand this near to this one's.
RIVALS_WITHIN = 150.0
# The road goes on under its neighbour's for so long, since their Gaussians do not meet edge to edge.
ROAD_OVERLAP = 1.5


def _nearest_views(points: Tensor, cameras: Sequence[Camera]) -> Tensor:
    """The least depth at which any of the cameras has each point in view, or infinity."""
    least = torch.full([len(points)], torch.inf)
    for camera in cameras:
        _, depths, inside = camera.pixels_under(points)
        torch.minimum(least, depths.masked_fill_(~inside, torch.inf), out=least)
    return least


class Piece:
    def __init__(self, street: Street, own: frozenset[str]) -> None:
        self.street, self._names = street, own
        self.own_frames = [frame for frame in street.recording.scene.train if frame.name in own]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree([frame.camera.position for frame in self.own_frames])

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From its own cameras."""
        return self._tree.query(points, workers=-1)[0]

    def rivals(self, frames: Sequence[Frame]) -> list[Camera]:
        """Among the whole drive's training frames."""
        others = cameras_of(frame for frame in frames if frame.name not in self._names)
        distances = self.distances(np.stack([camera.position for camera in others]))
        return [others[row] for row in np.flatnonzero(distances < max(RIVALS_WITHIN, 2 * distances.min()))]

    def lead_over(self, rivals: Sequence[Camera], points: Tensor) -> Tensor:
        """How much nearer the points are to its own cameras than to those."""
        to_rivals = KDTree([camera.position for camera in rivals]).query(points.numpy(), workers=-1)[0]
        return torch.from_numpy(to_rivals - self.distances(points.numpy())).float()

    def own_rows(self, rivals: Sequence[Camera]) -> Tensor:
        """Each Gaussian is the stretch's that saw its place from nearest, or else that passed nearest. No sky is."""
        means, parts = self.street.gaussians.means, self.street.parts
        leads = _nearest_views(means, rivals) - _nearest_views(means, cameras_of(self.own_frames))
        leads[leads.isnan()] = self.lead_over(rivals, means[leads.isnan()])
        is_road = (parts == Part.ROAD) | (parts == Part.INVENTED_ROAD)
        return ((leads + ROAD_OVERLAP * is_road >= 0) & (parts != Part.SKY)).nonzero()[:, 0]
