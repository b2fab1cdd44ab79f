"""What the recording saw of an actor, and completing the rest from that."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.runtime.devices import floats
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.survey.painting import fill_unseen
from hgs_nerfstudio.traffic.actor import Actor
from hgs_nerfstudio.traffic.drawing import raster_of, sightings

# A Gaussian counts as unseen if it drew less than this share of what a well-seen one did: the one at this quantile.
UNSEEN_SHARE, WELL_SEEN = 0.04, 0.9
# It takes after its mirror image if that was seen this many times as much.
LOPSIDED = 5.0
MIRRORING = {"means": (1, -1, 1), "quats": (1, -1, 1, -1)}
# The share of the way to its mirror image that each of a vehicle's Gaussians goes in a step.
SYMMETRY = {"means": 0.2, "scales": 0.2, "opacities": 0.2, "features_dc": 0.01}


def _mirrored(gaussians: Gaussians, name: str) -> Tensor:
    values = getattr(gaussians, name)
    return values.roll(len(values) // 2, 0) * floats(MIRRORING.get(name, (1,)), values.device)


def draw_to_symmetry(gaussians: Gaussians) -> None:
    """Seen from one side alone, a vehicle could otherwise be any shape that looks right from there."""
    for name, share in SYMMETRY.items():
        getattr(gaussians, name).lerp_(_mirrored(gaussians, name), share)


def _spread(actor: Actor, frames: Sequence[Frame], picture: Callable[[Frame], Tensor]) -> Tensor:
    """[N, 3] for each Gaussian, the pictures' values summed over the pixels that it draws, by how much it does."""
    colours = torch.zeros_like(actor.gaussians.features_dc).requires_grad_()
    still = Gaussians(*(values.detach() for values in actor.gaussians))._replace(features_dc=colours)
    total = torch.zeros_like(colours)
    with torch.enable_grad():
        for frame in frames:
            for sighting in sightings([actor.drawn_as(still)], frame.camera, frame.time or 0):
                drawn = raster_of(sighting, frame.camera).rgb
                total += torch.autograd.grad(drawn, colours, picture(frame)[sighting.window].to(drawn))[0].to_dense()
    return total / SH_DC


def _showing(actor: Actor, frames: Sequence[Frame]) -> Tensor:
    return _spread(actor, frames, lambda frame: torch.ones(3).expand(*frame.camera.size[::-1], 3))[:, :1]


def _is_unseen(seen: Tensor) -> Tensor:
    return seen <= UNSEEN_SHARE * seen.quantile(WELL_SEEN)


@torch.no_grad()
def paint(actor: Actor, frames: Sequence[Frame], photograph: Callable[[Frame], Tensor]) -> None:
    """Give each Gaussian the mean colour of what it covers in these frames."""
    colours = _spread(actor, frames, photograph) / _showing(actor, frames)
    actor.gaussians.features_dc.copy_((colours.nan_to_num(0.5).clamp(0, 1) - 0.5) / SH_DC)


@torch.no_grad()
def complete(actor: Actor, frames: Sequence[Frame]) -> None:
    """What these frames did not see takes after its mirror image, or else the nearest colours that they saw."""
    gaussians, showing = actor.gaussians, _showing(actor, frames)
    # One that has been made faint was in plain view, or it could not have been.
    seen, half = showing / gaussians.opacities.sigmoid(), len(showing) // 2
    is_copied = _is_unseen(seen) & (seen.roll(half, 0) > LOPSIDED * seen)
    for name in ("means", "scales", "quats", "opacities", "features_dc"):
        values = getattr(gaussians, name)
        values.copy_(_mirrored(gaussians, name).where(is_copied, values))
    is_guessed = _is_unseen(seen) & ~is_copied
    is_telling = ~_is_unseen(showing.roll(half, 0).where(is_copied, showing))
    known = gaussians.features_dc.where(is_telling, torch.nan).cpu()
    filled = fill_unseen(gaussians.means.detach().cpu(), known, torch.zeros(3)).to(showing.device)
    gaussians.features_dc.copy_(filled.where(is_guessed, gaussians.features_dc))
