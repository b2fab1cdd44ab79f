"""A street repeats along its length, so its roadside is copied into the space at its ends that no frame saw."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from gsplat.strategy import ops
from torch import Tensor, nn

from hgs_nerfstudio.geometry import quaternions
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.scene.frame import Frame, cameras_of
from hgs_nerfstudio.splats.growth import Ledger, Optimizers
from hgs_nerfstudio.splats.patches import patches_behind_masks
from hgs_nerfstudio.splats.start import Part, assemble

# This share of the budget of Gaussians is kept for the copies, and at most this share of that goes behind masks.
BUDGET_SHARE, PATCH_SHARE = 0.12, 0.4
# In metres. The roadside is copied as far as WIDTH aside, by HOP at a time, until it reaches PAST_THE_END.
WIDTH, HOP, PAST_THE_END = 40.0, 18.0, 30.0
MAX_HOPS = 5
# A Gaussian shows as far as this many standard deviations from its centre.
SIGMAS = 2
# Over a carriageway, only what is this far above the cameras is copied. The driven lane is at least this wide.
HEADROOM, DRIVEN_HALF_WIDTH = 3.0, 1.9


class Copies(NamedTuple):
    rows: Tensor
    """[N] of their originals, ascending"""
    means: Tensor
    turns: Tensor
    """[N, 3, 3]"""


def _unseen(points: Tensor, radii: Tensor, cameras: Sequence[Camera]) -> Tensor:
    """The rows of those that reach into no camera's view."""
    rows = torch.arange(len(points))
    for camera in cameras:
        rows = rows[~camera.may_see(points[rows], radii[rows])]
    return rows


def _is_in_the_way(points: Tensor, carriageway: Carriageway) -> Tensor:
    _, aside, above = carriageway.course.locate(points)
    return (above < HEADROOM) & ((carriageway.beyond(points) < 0) | (aside.abs() < DRIVEN_HALF_WIDTH))


def _hops(rows: Tensor, means: Tensor, radii: Tensor, course: Course, cameras: Sequence[Camera]) -> Iterator[Copies]:
    """Each hop carries on only what the last one left unseen, so every place is filled once."""
    along, aside, above = course.locate(means[rows])
    driven, gaps, _ = course.locate(torch.stack([means.new_tensor(camera.position) for camera in cameras]))
    driven = driven[gaps.abs() <= gaps.abs().median()]
    for direction, end in ((-1, driven.min()), (1, driven.max())):
        some = ((aside.abs() < WIDTH) & (direction * (end - along) < MAX_HOPS * HOP)).nonzero()[:, 0]
        for metres in direction * HOP * torch.arange(1, MAX_HOPS + 1):
            some = some[direction * (along[some] + metres - end) < PAST_THE_END]
            places = course.place(along[some] + metres, aside[some]) + above[some, None] * course.up
            unseen = _unseen(places, radii[rows[some]], cameras)
            some = some[unseen]
            yield Copies(rows[some], places[unseen], course.axes(along[some] + metres) @ course.axes(along[some]).mT)


def plan_copies(
    gaussians: Gaussians, parts: Tensor, carriageways: Sequence[Carriageway], cameras: Sequence[Camera], room: int
) -> list[Copies]:
    """At most `room` in all: those that cover the most. No copy stands on a carriageway."""
    means, batches = gaussians.means, []
    covers = gaussians.opacities[:, 0].sigmoid() * (2 * gaussians.scales.mean(1)).exp()
    radii = SIGMAS * gaussians.scales.amax(1).exp()
    seen = (parts == Part.OBJECT).index_fill(0, _unseen(means, radii, cameras), False)
    for own in carriageways:
        rows = (seen & ~_is_in_the_way(means, own)).nonzero()[:, 0]
        for copies in _hops(rows, means, radii, own.course, cameras):
            is_clear = torch.ones(len(copies.rows), dtype=torch.bool)
            for other in (other for other in carriageways if other is not own):
                is_clear &= ~_is_in_the_way(copies.means, other)
            batches.append(Copies(*(column[is_clear] for column in copies)))
    ranked = torch.cat([covers[copies.rows] for copies in batches]).sort(descending=True).values
    least = ranked[room] if len(ranked) > room else 0
    return [Copies(*(column[covers[copies.rows] > least] for column in copies)) for copies in batches]


@torch.no_grad()
def complete(
    params: nn.ParameterDict,
    optimizers: Optimizers,
    state: Ledger,
    carriageways: Sequence[Carriageway],
    frames: Sequence[Frame],
    budget: int,
) -> None:
    """In place of any earlier copies."""
    ops.remove(params, optimizers, state, state["parts"] == Part.INVENTED_OBJECT)
    on_cpu, device = Gaussians(**{name: values.cpu() for name, values in params.items()}), state["parts"].device
    room = max(0, min(int(BUDGET_SHARE * budget), budget - len(on_cpu.means)))
    parts = state["parts"].cpu()

    def is_allowed(points: Tensor) -> Tensor:
        return ~torch.stack([_is_in_the_way(points, carriageway) for carriageway in carriageways]).any(0)

    layer = patches_behind_masks(on_cpu.select(parts != Part.SKY), frames, is_allowed)
    patches = assemble([layer], 0)[0].select(torch.arange(min(len(layer.means), int(PATCH_SHARE * room), len(parts))))
    added = [(torch.arange(len(patches.means)), patches)]
    for rows, means, turns in plan_copies(on_cpu, parts, carriageways, cameras_of(frames), room - len(patches.means)):
        if len(rows):
            turn, copies = torch.from_numpy(quaternions.from_matrix(turns.numpy())).float(), on_cpu.select(rows)
            added.append((rows, copies._replace(means=means, quats=quaternions.multiply(turn, copies.quats))))
    for rows, gaussians in added:
        new, is_chosen = slice(len(state["parts"]), None), torch.zeros_like(state["parts"], dtype=torch.bool)
        ops.duplicate(params, optimizers, state, is_chosen.index_fill_(0, rows.to(device), True))
        for name, values in gaussians._asdict().items():
            # How a colour changes with the view was learnt for another place.
            params[name][new] = 0 if name == "features_rest" else values.to(device)
        state["parts"][new], state["paint"][new] = Part.INVENTED_OBJECT, params["features_dc"][new]
