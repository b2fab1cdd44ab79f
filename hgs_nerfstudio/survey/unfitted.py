"""A street that is never fitted keeps only what its frames agree on, and gets a Gaussian for each pixel left bare."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import gaussian_taps, nearest_known, pick_pixels, smoothed
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.splats.start import Layer, Part, assemble, is_above_road, joined_layers, pixel_layer
from hgs_nerfstudio.survey.painting import Keyframe, is_clear, sightings

# Frames are looked at in this width, and this many of them at most.
WIDTH, FRAMES = 480, 16
# A pixel is bare while less than this share of it is covered.
COVERED = 0.6
# Fitting would shrink the survey's objects and make them more opaque.
OBJECT_SHRINKAGE, OBJECT_OPACITY = 0.6, 0.5
# Every so many frames are witnesses, as far as this many metres. The nearer count more, by the square.
WITNESS_EVERY, REACH = 2, 150.0
# A Gaussian goes if its colour varies among them by this much, or by the second where it is the only one for a pixel.
MAX_SPREAD, MAX_PIXEL_SPREAD = 0.085, 0.2
# It also goes if this share of them see through it, which is to have a depth that it is less than the second share of.
MAX_SEEN_THROUGH, THROUGH = 0.12, 0.85
# Its colour goes this share of the way to their mean.
BLEND = 0.7
SMOOTHING = gaussian_taps(3, 6)


def _agreed(layer: Layer, keyframes: Sequence[Keyframe], max_spread: float) -> Layer:
    sums = torch.zeros(len(layer.means), 8)
    for seen in sightings(layer.means[:, None], keyframes[::WITNESS_EVERY], REACH):
        colours, is_through = seen.colours[:, 0], seen.found * seen.depths < THROUGH
        says = (seen.is_seen & is_clear(seen.found, seen.depths)) / seen.depths.clamp(min=1) ** 2
        sums.index_add_(0, seen.rows, says * torch.cat([colours, colours**2, is_through, torch.ones_like(says)], dim=1))
    colours, squares, seen_through = (sums[:, :-1] / sums[:, -1:]).split(3, dim=1)
    is_doubted = ((squares - colours**2).mean(1) > max_spread**2) | (seen_through[:, 0] > MAX_SEEN_THROUGH)
    blended = layer.colours.lerp(colours, BLEND).where(colours.isfinite(), layer.colours)
    return layer._replace(colours=blended).select(~is_doubted)


def _guessed(inverse_depth: Tensor) -> Tensor:
    """Where stereo found nothing, as on a plain wall or in far leaves: about what it found nearest to that."""
    nearest = nearest_known(inverse_depth, inverse_depth > 0)
    return inverse_depth.where(inverse_depth.isfinite(), smoothed(nearest.log()[..., None], SMOOTHING)[..., 0].exp())


def _bare_pixels(keyframe: Keyframe, layers: Sequence[Layer], ground: Ground | None) -> Layer:
    camera, (rgb, keep) = keyframe.camera.within(WIDTH), keyframe.photo
    depths = 1 / _guessed(pick_pixels(keyframe.inverse_depth.float(), camera.size))
    drawn = rasterize(assemble(layers, 0)[0], camera, Settings(near=0.2, antialiased=True))
    is_bare = depths.isfinite() & (drawn.alpha[..., 0] < COVERED)
    if keep is not None:
        is_bare &= torch.from_numpy(images.resize_mask(keep, camera.size))
    if ground is not None:
        is_bare &= is_above_road(camera.lift(depths), ground)
    return pixel_layer(camera, depths, images.to_tensor(images.resize(rgb, camera.size)), is_bare)


def _all_bare_pixels(
    layers: Sequence[Layer], keyframes: Sequence[Keyframe], ground: Ground | None, budget: int
) -> Layer:
    """The last frames go first, since they see from nearest what the first have far ahead."""
    solid, added = [layer for layer in layers if layer.part != Part.SKY], list[Layer]()
    for index in np.unique(np.linspace(0, len(keyframes) - 1, FRAMES).round().astype(int))[::-1]:
        added.append(_bare_pixels(keyframes[index], [*solid, *added], ground))
    pixels = joined_layers(added)
    return pixels.select(torch.from_numpy(np.sort(np.random.default_rng(0).permutation(len(pixels.means))[:budget])))


def unfitted_layers(
    layers: Sequence[Layer], keyframes: Sequence[Keyframe], ground: Ground | None, budget: int
) -> list[Layer]:
    """In place of the survey's. They have at most `budget` Gaussians in all."""

    def firmed(layer: Layer) -> Layer:
        return _agreed(
            layer._replace(sizes=OBJECT_SHRINKAGE * layer.sizes, opacity=OBJECT_OPACITY), keyframes, MAX_SPREAD
        )

    kept = [firmed(layer) if layer.part == Part.OBJECT else layer for layer in layers]
    pixels = _all_bare_pixels(kept, keyframes, ground, budget - sum(len(layer.means) for layer in kept))
    return [*kept, _agreed(pixels, keyframes, MAX_PIXEL_SPREAD)]
