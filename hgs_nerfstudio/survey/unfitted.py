"""A street that is never fitted keeps only what its frames agree on, and gets a Gaussian for each pixel left bare."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import blur, gaussian_taps, pick_pixels
from hgs_nerfstudio.raster import Settings, rasterize
from hgs_nerfstudio.splats.start import Layer, Part, assemble, is_above_road
from hgs_nerfstudio.survey.painting import Keyframe, is_clear, sightings

# Frames are looked at in this width, and this many of them at most.
WIDTH, FRAMES = 480, 16
# A pixel is bare while less than this share of it is covered.
COVERED = 0.6
# A Gaussian's standard deviation, in pixels.
SIZE, OPACITY = 0.55, 0.8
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
    columns = layer.means, layer.sizes, layer.quats, blended
    return Layer._make((layer.part, *(values[~is_doubted] for values in columns), layer.opacity))


def _guessed(inverse_depth: Tensor) -> Tensor:
    """Where stereo found nothing, as on a plain wall or in far leaves: about what it found nearest to that."""
    is_known = inverse_depth > 0
    if not is_known.any():
        return inverse_depth
    rows, columns = distance_transform_edt(~is_known.numpy(), return_distances=False, return_indices=True)
    nearest = inverse_depth[torch.from_numpy(rows), torch.from_numpy(columns)]
    sums = blur(torch.stack([nearest.log(), torch.ones_like(nearest)], dim=-1), SMOOTHING)
    return inverse_depth.where(inverse_depth.isfinite(), (sums[..., 0] / sums[..., 1]).exp())


def _bare_pixels(keyframe: Keyframe, layers: Sequence[Layer], ground: Ground | None) -> Layer:
    camera, (rgb, keep) = keyframe.camera.within(WIDTH), keyframe.photo
    depths = 1 / _guessed(pick_pixels(keyframe.inverse_depth.float(), camera.size))
    points = camera.lift(depths)
    drawn = rasterize(assemble(layers, 0)[0], camera, Settings(near=0.2, antialiased=True))
    is_bare = depths.isfinite() & (drawn.alpha[..., 0] < COVERED)
    if keep is not None:
        is_bare &= torch.from_numpy(images.resize_mask(keep, camera.size))
    if ground is not None:
        is_bare &= is_above_road(points, ground)
    sizes = (SIZE / camera.fx * depths[is_bare])[:, None].expand(-1, 3)
    colours = images.to_tensor(images.resize(rgb, camera.size))[is_bare]
    return Layer(Part.OBJECT, points[is_bare], sizes, torch.eye(1, 4).expand(len(sizes), 4), colours, OPACITY)


def _pixel_layer(layers: Sequence[Layer], keyframes: Sequence[Keyframe], ground: Ground | None, budget: int) -> Layer:
    """The last frames go first, since they see from nearest what the first have far ahead."""
    solid, added = [layer for layer in layers if layer.part != Part.SKY], list[Layer]()
    for index in np.unique(np.linspace(0, len(keyframes) - 1, FRAMES).round().astype(int))[::-1]:
        added.append(_bare_pixels(keyframes[index], [*solid, *added], ground))
    columns = [torch.cat(column) for column in zip(*(layer[1:-1] for layer in added), strict=True)]
    rows = torch.from_numpy(np.sort(np.random.default_rng(0).permutation(len(columns[0]))[:budget]))
    return Layer._make((Part.OBJECT, *(values[rows] for values in columns), OPACITY))


def unfitted_layers(
    layers: Sequence[Layer], keyframes: Sequence[Keyframe], ground: Ground | None, budget: int
) -> list[Layer]:
    """In place of the survey's. They have at most `budget` Gaussians in all."""

    def firmed(layer: Layer) -> Layer:
        return _agreed(
            layer._replace(sizes=OBJECT_SHRINKAGE * layer.sizes, opacity=OBJECT_OPACITY), keyframes, MAX_SPREAD
        )

    kept = [firmed(layer) if layer.part == Part.OBJECT else layer for layer in layers]
    pixels = _pixel_layer(kept, keyframes, ground, budget - sum(len(layer.means) for layer in kept))
    return [*kept, _agreed(pixels, keyframes, MAX_PIXEL_SPREAD)]
