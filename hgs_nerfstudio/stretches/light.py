"""One exposure and one sky for all stretches. Each was fitted in the colours of its own average frame."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import Tensor

from hgs_nerfstudio.imaging.shading import SHADING_ORDER
from hgs_nerfstudio.raster.types import SH_DC, Gaussians
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.exposure import Exposure
from hgs_nerfstudio.stretches.pieces import Piece
from hgs_nerfstudio.survey.sky_layer import dome_over

# A frame is exposed as the stretch whose Gaussians it shows: the one this many metres ahead, fading over as many.
LOOK_AHEAD = 8.0
# A stretch is held to its own colours by this share of what a shared frame counts, so that errors do not add up.
ANCHORING = 0.3
# A stretch's own sky is a guess where it never looked, and counts for this share of one frame that did.
GUESS = 1e-3


def _coefficients(piece: Piece) -> dict[str, np.ndarray]:
    """[SHADING_ORDER², 3] for each frame that it trained on. The first is the frame's gain."""
    exposure, frames = piece.street.exposure, piece.street.recording.scene.train
    assert exposure is not None
    table = exposure.shading.detach()[exposure.sensor_of].flatten(1, 2)
    table[:, 0] = (exposure.gains - exposure.gains.mean(0)).detach()
    return dict(zip((frame.name for frame in frames), table.double().numpy(), strict=True))


def _offsets(fitted: dict[str, dict[int, np.ndarray]], count: int) -> np.ndarray:
    """[count, 3] logarithms of factors on the stretches' colours, by which shared frames have the same gains."""
    stiffness, pull = sparse.eye_array(count, format="lil") * ANCHORING, np.zeros((count, 3))
    for by_piece in fitted.values():
        for first, second in pairwise(by_piece):
            stiffness[np.ix_([first, second], [first, second])] += np.array([[1, -1], [-1, 1]])
            pull[[first, second]] += np.outer([1, -1], by_piece[first][0] - by_piece[second][0])
    return spsolve(stiffness.tocsc(), pull)


def shared_exposure(pieces: Sequence[Piece], frames: Sequence[Frame]) -> tuple[Exposure | None, Tensor]:
    """With a shading for each frame; and the [stretches, 3] factors on their colours that go with it."""
    if pieces[0].street.exposure is None:
        return None, torch.ones(len(pieces), 3)
    fitted: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for number, piece in enumerate(pieces):
        for name, coefficients in _coefficients(piece).items():
            fitted[name][number] = coefficients
    offsets, table = _offsets(fitted, len(pieces)), np.zeros((len(frames), SHADING_ORDER**2, 3))
    for row, frame in zip(table, frames, strict=True):
        numbers, ahead = list(fitted[frame.name]), frame.camera.position + LOOK_AHEAD * frame.camera.rotation[:, 2]
        distances = np.array([pieces[number].distances(ahead) for number in numbers])
        weights = (1 - (distances - distances.min()) / LOOK_AHEAD).clip(0)
        row[:] = np.average(list(fitted[frame.name].values()), axis=0, weights=weights)
        row[0] -= np.average(offsets[numbers], axis=0, weights=weights)
    shading = torch.from_numpy(table).float().unflatten(1, (SHADING_ORDER, SHADING_ORDER))
    exposure = Exposure.restored(range(len(frames)), shading[:, 0, 0], shading)
    # An exposure's gains count from their mean.
    return exposure, torch.from_numpy(np.exp(offsets + table[:, 0].mean(0))).float()


def relit(gaussians: Gaussians, factors: Tensor) -> Gaussians:
    constant = (gaussians.base_colours * factors - 0.5) / SH_DC
    return gaussians._replace(features_dc=constant, features_rest=gaussians.features_rest * factors)


def shared_sky(pieces: Sequence[Piece], frames: Sequence[Frame], factors: Tensor) -> Gaussians:
    """One dome over the whole drive. Each direction has the colours of the stretches that looked that way."""
    domes = [piece.street.gaussians.select(piece.street.parts == Part.SKY) for piece in pieces]
    if not len(domes[0].means):
        return domes[0]
    sums = torch.zeros(len(domes[0].means), 4)
    for piece, dome, own_factors in zip(pieces, domes, factors, strict=True):
        looks = GUESS + torch.stack([frame.camera.pixels_under(dome.means)[2] for frame in piece.own_frames]).sum(0)
        sums += looks[:, None] * torch.nn.functional.pad(relit(dome, own_factors).features_dc, (0, 1), value=1)
    means, sizes = dome_over(np.stack([frame.camera.position for frame in frames]), len(sums))
    return domes[0]._replace(means=means, scales=sizes.log(), features_dc=sums[:, :3] / sums[:, 3:])
