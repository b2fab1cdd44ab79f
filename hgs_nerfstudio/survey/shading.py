"""How each camera shades the road: by its lens, and by the sheen of asphalt, which is brighter at a slant.

Left in the paint, the colours of a picture's rim would lie across the next lane.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import ramp
from hgs_nerfstudio.imaging.shading import SHADING_ORDER, cosines, factors
from hgs_nerfstudio.survey.painting import Keyframe, is_clear, sightings

# In metres. Points lie so far apart along and across, as far as WIDTH aside and KERB from the carriageway's edges.
STEPS, WIDTH, KERB, REACH = (0.5, 0.25), 10.0, 0.7, 30.0
# A point keeps its colour from frame to frame. That all asphalt has the same colour counts for this much beside that.
SAMENESS = 0.15
# Logarithms of colours that miss by more than these lose their say, round by round.
TOLERANCES = (0.2, 0.08, 0.04)
# The road says nothing of the top of the picture. It is held unshaded, down to this share of its height and as firmly
# as by this share of the sightings; and each coefficient is held to 0 by this share of them.
TOP, TOP_SHARE, RIDGE = 0.4, 0.02, 1e-4
# The road may lie to one side alone, and the other is then taken to mirror it.
LOPSIDED_RIDGE = 0.05
MIN_SIGHTINGS, DARKEST = 500, 0.03
# Sun, shade and glare pass for a strong shading. It fades out between these logarithms, and is left to training.
TOO_STRONG = 0.2, 0.3


def _terms(places: Tensor) -> Tensor:
    """[N, SHADING_ORDER² − 1] at [N, 2] shares of the width and height. The constant is a frame's gain."""
    return (cosines(places[:, 1])[:, :, None] * cosines(places[:, 0])[:, None]).flatten(1)[:, 1:]


def _group_means(values: Tensor, groups: Tensor, weights: Tensor) -> Tensor:
    """For each row of [N, K] values, the weighted mean of the rows with its number in `groups`."""
    totals = torch.bincount(groups, weights).clamp(min=1e-9)
    sums = values.new_zeros(len(totals), values.shape[1]).index_add_(0, groups, values * weights[:, None])
    return (sums / totals[:, None])[groups]


def _shading(road: Tensor, keyframes: Sequence[Keyframe]) -> Tensor:
    """[SHADING_ORDER, SHADING_ORDER, 3] from one camera's frames, and [N, 3] points on the carriageway."""
    samples = []
    for number, (keyframe, seen) in enumerate(zip(keyframes, sightings(road[:, None], keyframes, REACH), strict=True)):
        is_good = (seen.is_seen & is_clear(seen.found, seen.depths) & (seen.colours.amin(-1) > DARKEST))[:, 0]
        rows = seen.rows[is_good]
        places = keyframe.camera.project(road[rows])[0] / torch.tensor(keyframe.camera.size)
        samples.append((rows, torch.full_like(rows, number), places, seen.colours[is_good, 0].log()))
    points, frames, places, colours = map(torch.cat, zip(*samples, strict=True))
    solution = torch.zeros(SHADING_ORDER**2, 3)
    if len(points) < MIN_SIGHTINGS:
        return solution.view(SHADING_ORDER, SHADING_ORDER, 3)
    table, unknowns = torch.cat([_terms(places), colours], dim=1), SHADING_ORDER**2 - 1
    top = _terms(torch.cartesian_prod(torch.linspace(0, 1, 16), torch.linspace(0, TOP, 8)))
    ridge = torch.tensor([RIDGE, LOPSIDED_RIDGE])[torch.arange(1, unknowns + 1) % SHADING_ORDER % 2]
    prior = len(points) * (TOP_SHARE * top.T @ top / len(top) + ridge.diag())
    weights = torch.ones(2, len(points))
    for tolerance in TOLERANCES:
        # Each frame has an exposure of its own.
        in_frame = table - _group_means(table, frames, weights[1])
        of_point = in_frame - _group_means(in_frame, points, weights[0])
        rows = torch.cat([of_point, SAMENESS**0.5 * in_frame])
        moments = (rows * weights.flatten()[:, None]).T @ rows
        solution[1:] = torch.linalg.solve(moments[:unknowns, :unknowns] + prior, moments[:unknowns, unknowns:])
        misses = torch.stack([x[:, unknowns:] - x[:, :unknowns] @ solution[1:] for x in (of_point, in_frame)])
        weights = 1 / (1 + (misses.abs().amax(-1) / tolerance) ** 2) ** 2
    shading = solution.view(SHADING_ORDER, SHADING_ORDER, 3)
    return shading * (1 - ramp(factors(shading, 32, 32).log().abs().max(), *TOO_STRONG))


def find_shadings(
    carriageways: Sequence[Carriageway], ground: Ground, keyframes: Sequence[Keyframe]
) -> dict[str, Tensor]:
    """By sensor."""
    lattices = []
    for way in carriageways:
        places = torch.cartesian_prod(
            torch.arange(0, way.course.length, STEPS[0]), torch.arange(-WIDTH, WIDTH, STEPS[1])
        )
        points = ground.dropped(way.course.place(*places.unbind(1)))
        lattices.append(points[way.beyond(points) < -KERB])
    road, sensors = torch.cat(lattices), {keyframe.sensor for keyframe in keyframes}
    return {sensor: _shading(road, [own for own in keyframes if own.sensor == sensor]) for sensor in sensors}


def unshaded(keyframe: Keyframe, shading: Tensor) -> Keyframe:
    rgb = images.to_bytes(images.to_tensor(keyframe.photo.rgb) / factors(shading, *keyframe.camera.size))
    return keyframe._replace(photo=keyframe.photo._replace(rgb=rgb))
