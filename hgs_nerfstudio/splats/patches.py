"""A car that keeps pace hides a band of the roadside from every frame. It is patched from what adjoins it there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import gaussian_taps, nearest_known, smoothed
from hgs_nerfstudio.raster import Gaussians, Settings, rasterize
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats.start import Layer, Part, assemble, joined_layers, pixel_layer

# So many frames are looked at, in this width.
FRAMES, WIDTH = 24, 160
# A pixel is bare while less than this share of it is covered.
COVERED = 0.85
# A frame sees through a point that is less than this share as far as what it shows there. So many may.
THROUGH, DISSENT = 0.7, 1
SETTINGS = Settings(near=0.2, antialiased=True, inverse_depth=True)
SMOOTHING = gaussian_taps(1.5, 3)


class Look(NamedTuple):
    """The street without its sky, from a frame's camera."""

    camera: Camera
    is_masked: Tensor
    is_bare: Tensor
    planes: Tensor
    """[H, W, 4] colour and inverse depth; 0 where bare"""

    @staticmethod
    def of(frame: Frame, solid: Gaussians) -> "Look":
        camera = frame.camera.within(WIDTH)
        drawn, keep = rasterize(solid, camera, SETTINGS), frame.load().keep
        is_kept = np.ones(camera.size[::-1], bool) if keep is None else images.resize_mask(keep, camera.size)
        planes = (torch.cat([drawn.rgb, drawn.depth], dim=-1) / drawn.alpha).where(drawn.alpha >= COVERED, 0)
        return Look(camera, torch.from_numpy(~is_kept), drawn.alpha[..., 0] < COVERED, planes)

    def sees_through(self, points: Tensor) -> Tensor:
        nearness = self.planes[..., 3].masked_fill(self.is_masked, torch.nan)
        found, depths, inside = self.camera.look_up(nearness, points)
        return inside & (found * depths < THROUGH)


def _patch(look: Look, earlier: Sequence[Layer]) -> Layer:
    is_hole = look.is_masked & look.is_bare
    # What adjoins a hole may be sky, and then so is that part of it.
    adjoining = nearest_known(look.planes, ~is_hole)
    is_land = adjoining[..., 3] > 0
    blended = smoothed(adjoining, SMOOTHING, is_land)
    if earlier:
        is_hole &= rasterize(assemble(earlier, 0)[0], look.camera, SETTINGS).alpha[..., 0] < COVERED
    return pixel_layer(look.camera, 1 / blended[..., 3], blended[..., :3], is_hole & is_land)


@torch.no_grad()
def patches_behind_masks(solid: Gaussians, frames: Sequence[Frame], is_allowed: Callable[[Tensor], Tensor]) -> Layer:
    """`solid` is the street without its sky, and `is_allowed` says which of [N, 3] places may take one."""
    looks, layers = [Look.of(frame, solid) for frame in frames[:: len(frames) // FRAMES + 1]], list[Layer]()
    # The last frames see from nearest what the first have far ahead.
    for look in reversed(looks):
        patch = _patch(look, layers)
        dissent = torch.stack([other.sees_through(patch.means) for other in looks]).sum(0)
        layers.append(patch.select((dissent <= DISSENT) & is_allowed(patch.means)))
    return joined_layers(layers)._replace(part=Part.INVENTED_OBJECT)
