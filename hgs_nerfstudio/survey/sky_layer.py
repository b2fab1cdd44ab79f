"""The sky as a far dome of fixed Gaussians: a whole sphere, so that no view ever shows a hole."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from hgs_nerfstudio.geometry.quaternions import facing
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.splats.start import OPAQUE, Layer, Part
from hgs_nerfstudio.survey.painting import Keyframe, fill_unseen, mean_colour, sightings

MAX_COUNT = 12000
# The dome's radius is at least this many metres, and this many times the drive's length.
MIN_RADIUS, DRIVES_AWAY = 2000.0, 20
# The sine of the elevation below which the dome takes the colours of the land.
HORIZON = -0.02
# So it does up to this one, wherever no frame saw sky: a gap behind a car or a tree is then no blue hole.
SKYLINE = 0.04
# A Gaussian's standard deviations, as shares of the distance to the next.
SHAPE = (0.7, 0.7, 0.1)
# Between these angles from anything that a camera looked at, in radians, sky gives way to the typical street.
UNKNOWN_FROM, UNKNOWN_BY = 0.1, 0.3
ELEVATION_BANDS = 60


def _with_typical_street(colours: Tensor, directions: Tensor, rises: Tensor, looks: Tensor) -> Tensor:
    """Where no camera looked there is more street, not open sky: the mean of all that was seen at that elevation.

    `looks` holds each direction's summed colours and their count, and `rises` the sine of its elevation.
    """
    is_looked_at = looks[:, 3] > 0
    if not is_looked_at.any():
        return colours
    bands = ((rises + 1) / 2 * ELEVATION_BANDS).long().clamp(0, ELEVATION_BANDS - 1)
    sums = torch.zeros(ELEVATION_BANDS, 4).index_add_(0, bands, looks)[bands]
    typical = (sums[:, :3] / sums[:, 3:]).where(sums[:, 3:] > 0, colours)
    angles = torch.from_numpy(KDTree(directions[is_looked_at].numpy()).query(directions.numpy())[0]).float()
    return colours.lerp(typical, ((angles - UNKNOWN_FROM) / (UNKNOWN_BY - UNKNOWN_FROM)).clamp(0, 1)[:, None])


def _even_directions(count: int) -> Tensor:
    """A Fibonacci spiral over the sphere."""
    index = torch.arange(count)
    z, turn = 1 - (2 * index + 1) / count, index * np.pi * (3 - 5**0.5)
    return torch.stack([(1 - z * z).sqrt() * turn.cos(), (1 - z * z).sqrt() * turn.sin(), z], dim=1)


def _radius_over(positions: np.ndarray) -> float:
    return max(MIN_RADIUS, DRIVES_AWAY * float(np.ptp(positions, axis=0).max()))


def dome_over(positions: np.ndarray, count: int) -> tuple[Tensor, Tensor]:
    """The means and sizes of its Gaussians."""
    radius = _radius_over(positions)
    means = _even_directions(count) * radius + torch.from_numpy(positions.mean(0)).float()
    return means, (torch.tensor(SHAPE) * radius * (4 * np.pi / count) ** 0.5).expand_as(means)


def sky_layer(keyframes: Sequence[Keyframe], budget: int) -> Layer:
    count, cameras = min(MAX_COUNT, budget), [keyframe.camera for keyframe in keyframes]
    directions, positions = _even_directions(count), np.stack([camera.position for camera in cameras])
    means, sizes = dome_over(positions, count)
    rises = directions @ directions.new_tensor(up_direction(cameras))
    is_raised = rises > HORIZON
    # Summed colours and their count: of everything seen in each direction, and of what the dome should show there.
    looks, sums = torch.zeros(2, count, 4)
    for seen in sightings(means[:, None], keyframes, 1.5 * _radius_over(positions)):
        sample = F.pad(seen.colours[:, 0], (0, 1), value=1) * seen.is_seen
        looks[seen.rows] += sample
        sums[seen.rows] += sample * ((seen.found == 0) | ~is_raised[seen.rows, None])
    is_raised &= (rises > SKYLINE) | (sums[:, 3] > 0)
    sums, colours = sums.where(is_raised[:, None], looks), torch.empty_like(means)
    for half in (is_raised, ~is_raised):
        # Where no sky was found, as in a tunnel, whatever the photographs show overhead is the best guess.
        totals = sums[half] if sums[half, 3].any() else looks[half]
        colours[half] = fill_unseen(means[half], totals[:, :3] / totals[:, 3:], mean_colour(keyframes))
    colours = _with_typical_street(colours, directions, rises, looks)
    return Layer(Part.SKY, means, sizes, facing(directions), colours, OPAQUE)
