"""What each pixel shows."""

from enum import IntEnum

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging.filters import pick_pixels, resample
from hgs_nerfstudio.street.street import SplatRender, Street
from hgs_nerfstudio.street.witnesses import GRID_WIDTH


class PixelClass(IntEnum):
    SKY = 0
    """Also where there is nothing."""
    ROAD = 1
    STATIC = 2
    ACTOR = 3
    INVENTED = 4


def classes_of(street: Street, camera: Camera, empty: SplatRender, invented: Tensor) -> Tensor:
    """[H, W] uint8, for a render of the empty street. Without a carriageway, all the ground is road."""
    classes = torch.full_like(empty.depth, PixelClass.STATIC, dtype=torch.uint8)
    coarse = camera.within(GRID_WIDTH)
    beyond = resample(street.beyond_the_road(coarse.lift(pick_pixels(empty.depth, coarse.size))), camera.size)
    classes.masked_fill_(empty.is_ground & ~(beyond > 0), PixelClass.ROAD)
    return classes.masked_fill_(invented > 0.5, PixelClass.INVENTED).masked_fill_(~empty.is_surface, PixelClass.SKY)
