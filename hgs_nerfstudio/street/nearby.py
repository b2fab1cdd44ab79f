"""The Gaussians that a camera draws: all of a street's, or on a long one those near it."""

from functools import cached_property

from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.splats.start import Part, is_invented
from hgs_nerfstudio.street.close_road import CloseRoad


class Nearby:
    def __init__(self, gaussians: Gaussians, parts: Tensor) -> None:
        self.gaussians, self._parts = gaussians, parts

    @cached_property
    def _close_road(self) -> CloseRoad:
        return CloseRoad(self.gaussians, (self._parts == Part.ROAD) | (self._parts == Part.INVENTED_ROAD))

    @cached_property
    def copies(self) -> "Nearby":
        """The invented ones."""
        rows = is_invented(self._parts)
        return Nearby(self.gaussians.select(rows), self._parts[rows])

    def refined_for(self, camera: Camera) -> Gaussians:
        return self._close_road.refined(self.gaussians, camera)
