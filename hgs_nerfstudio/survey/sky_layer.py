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
from hgs_nerfstudio.survey.painting import Witness, fill_unseen, sightings

COUNT, RADIUS_METRES = 12000, 2000.0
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


def sky_layer(witnesses: Sequence[Witness], metres_per_unit: float) -> Layer:
    index, cameras = torch.arange(COUNT), [witness.camera for witness in witnesses]
    z, turn = 1 - (2 * index + 1) / COUNT, index * np.pi * (3 - 5**0.5)
    directions = torch.stack([(1 - z * z).sqrt() * turn.cos(), (1 - z * z).sqrt() * turn.sin(), z], dim=1)
    positions = np.stack([camera.position for camera in cameras])
    radius = max(RADIUS_METRES / metres_per_unit, 20 * float(np.ptp(positions, axis=0).max()))
    means = directions * radius + torch.from_numpy(positions.mean(0)).float()
    rises = directions @ directions.new_tensor(up_direction(cameras))
    is_raised, (sums, looks), colours = rises > -0.02, torch.zeros(2, COUNT, 4), torch.empty_like(means)
    for seen in sightings(means[:, None], witnesses, 1.5 * radius):
        sample = F.pad(seen.colours[:, 0], (0, 1), value=1) * seen.is_seen
        looks[seen.rows] += sample
        # Below the horizon the dome takes the colours of the land.
        sums[seen.rows] += sample * ((seen.found == 0) | ~is_raised[seen.rows, None])
    for half in (is_raised, ~is_raised):
        colours[half] = fill_unseen(means[half], sums[half, :3] / sums[half, 3:], 0.7)
    colours = _with_typical_street(colours, directions, rises, looks)
    sizes = torch.tensor([0.7, 0.7, 0.1]) * radius * (4 * np.pi / COUNT) ** 0.5
    return Layer(Part.SKY, means, sizes.expand_as(means), facing(directions), colours, OPAQUE)
