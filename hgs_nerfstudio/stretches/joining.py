"""From the stretches' streets to one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.enhancer.references import reference_photo
from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.runtime.console import progress
from hgs_nerfstudio.runtime.spools import spooled
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.street.blocks import Blocks
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.street.street import Street
from hgs_nerfstudio.stretches.cast import shared_cast
from hgs_nerfstudio.stretches.grounds import own_carriageways, shared_ground
from hgs_nerfstudio.stretches.light import relit, shared_exposure, shared_sky
from hgs_nerfstudio.stretches.pieces import Piece


def _adjusted(recording: Recording, pieces: Sequence[Piece]) -> Recording:
    """Each training frame has the pose that its own stretch gave it."""
    poses = {frame.name: frame.camera.pose for piece in pieces for frame in piece.own_frames}
    frames = recording.scene.train
    return recording.adjusted(list(range(len(frames))), np.stack([poses[frame.name] for frame in frames]))


def _depth_maps(recording: Recording, pieces: Sequence[Piece]) -> dict[int, Tensor]:
    indices, maps = {frame.name: index for index, frame in enumerate(recording.scene.train)}, dict[int, Tensor]()
    for piece in pieces:
        frames, own = piece.street.recording.scene.train, set(piece.own_frames)
        maps |= {
            indices[frames[i].name]: values for i, values in piece.street.inverse_depths.items() if frames[i] in own
        }
    return maps


def joined_street(recording: Recording, pieces: Sequence[Piece], scratch: Path) -> Street:
    """`recording` is the whole drive's. The Gaussians lie in temporary files in `scratch`."""
    recording = _adjusted(recording, pieces)
    frames, rows, blocks, carriageways = recording.scene.train, [], [], list[Carriageway]()
    exposure, factors = shared_exposure(pieces, frames)
    for piece in progress(pieces, "Joining"):
        rivals = piece.rivals(frames)
        own = piece.own_rows(rivals)
        own_blocks, order = Blocks.sorting(piece.street.gaussians.select(own), piece.street.parts[own])
        rows.append(own[order])
        blocks.append(own_blocks)
        carriageways += own_carriageways(piece, rivals)
    sky = shared_sky(pieces, frames, factors)
    sky_parts = torch.full([len(sky.means)], Part.SKY, dtype=torch.uint8)
    sky_blocks, sky_order = Blocks.sorting(sky, sky_parts)

    def values_of(name: str) -> Iterator[Tensor]:
        for piece, own, own_factors in zip(pieces, rows, factors, strict=True):
            yield getattr(relit(piece.street.gaussians, own_factors), name)[own]
        yield getattr(sky, name)[sky_order]

    casts = [
        [replace(actor, lights=actor.lights * own_factors) for actor in piece.street.actors]
        for piece, own_factors in zip(pieces, factors.numpy(), strict=True)
    ]
    return replace(
        pieces[0].street,
        recording=recording,
        gaussians=Gaussians(*(spooled(values_of(name), scratch) for name in Gaussians._fields)),
        parts=torch.cat([*(piece.street.parts[own] for piece, own in zip(pieces, rows, strict=True)), sky_parts]),
        ground=shared_ground(pieces),
        exposure=exposure,
        inverse_depths=_depth_maps(recording, pieces),
        photo=partial(reference_photo, frames),
        actors=shared_cast(casts),
        carriageways=carriageways,
        blocks=Blocks.joined([*blocks, sky_blocks]),
    )
