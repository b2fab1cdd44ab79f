"""A frame's inverse depths from the sweep of its instant, and joining them to stereo's."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from scipy.spatial import Delaunay, QhullError
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.fusion import confirm, sifted
from hgs_nerfstudio.seeding.lidar import Lidar, Scan
from hgs_nerfstudio.seeding.neighbours import nearest_frames

# No lidar resolves more than a map of this many pixels across.
MAP_SIDE = 960
# The lidar sees a little past the edges that a camera sees. So a return is hidden from the camera if another within
# this many radians is nearer by this ratio, and is masked if a pixel that near is.
HIDING_ANGLE, HIDING_RATIO = 0.01, 1.25
# Three returns within this many radians of each other cover what lies between them. They are on one surface if their
# depths are within this ratio.
MAX_SPAN, SAME_SURFACE = 0.04, 1.12
SAMPLED_RETURNS = 4000
# A depth is false, or of something that has moved, if in this many of these nearest frames the lidar saw this many
# times as far past it.
MIN_WITNESSES, WITNESSES, CLEAR_RATIO = 2, slice(1, 24, 2), 1.1


class LidarMap(NamedTuple):
    inverse_depth: Tensor
    """[H, W] in float16; NaN where unknown, and on what moves"""
    nearest: Tensor
    """[H, W] the inverse depth of the nearest return around each pixel, moving or not, before which there is only air.

    It is NaN where the lidar did not look closely.
    """
    points: np.ndarray
    """[N, 3] a sample of the still returns in view, in the camera's own frame"""


class InView(NamedTuple):
    """The nearest return in each pixel that has one."""

    places: np.ndarray
    """[N, 2] x and y"""
    inverse_depths: np.ndarray
    is_still: np.ndarray


def _spread(image: np.ndarray, angle: float, camera: Camera) -> np.ndarray:
    """The greatest value within so many radians of each pixel."""
    return cv2.dilate(image, np.ones((2 * round(angle * camera.fx) + 1,) * 2, np.uint8))


def _in_view(camera: Camera, scan: Scan, is_masked: np.ndarray) -> InView:
    places, depths = (values.numpy() for values in camera.project(torch.from_numpy(scan.points)))
    rows = np.flatnonzero((depths > 0) & ((places >= 0) & (places < camera.size)).all(1))
    rows = rows[depths[rows].argsort()]
    pixels, nearest = np.unique(places[rows].astype(int) @ [1, camera.width], return_index=True)
    rows, nearness = rows[nearest], np.zeros(is_masked.shape, np.float32)
    nearness.flat[pixels] = 1 / depths[rows]
    is_seen = _spread(nearness, HIDING_ANGLE, camera).flat[pixels] * depths[rows] < HIDING_RATIO
    is_still = scan.is_still[rows] & (_spread(is_masked.astype(np.uint8), HIDING_ANGLE, camera).flat[pixels] == 0)
    return InView(places[rows][is_seen], 1 / depths[rows][is_seen], is_still[is_seen])


def _between_returns(camera: Camera, seen: InView) -> tuple[np.ndarray, np.ndarray]:
    """Inverse depths, which are linear across a plane's picture, and the pixels that are covered."""
    shape = camera.height, camera.width
    try:
        mesh = Delaunay(seen.places)
    except (QhullError, ValueError):
        # Too few returns to span a triangle.
        return np.full(shape, np.nan), np.zeros(shape, bool)
    corners = seen.inverse_depths[mesh.simplices]
    is_small = np.ptp(seen.places[mesh.simplices], axis=1).max(1) < MAX_SPAN * camera.fx
    is_surface = is_small & (corners.max(1) < SAME_SURFACE * corners.min(1)) & seen.is_still[mesh.simplices].all(1)
    centres = np.indices(shape)[::-1].reshape(2, -1).T + 0.5
    triangles = mesh.find_simplex(centres)
    to_shares = mesh.transform[triangles]
    shares = np.einsum("nij,nj->ni", to_shares[:, :2], centres - to_shares[:, 2])
    values = (np.c_[shares, 1 - shares.sum(1)] * corners[triangles]).sum(1)
    values[(triangles < 0) | ~is_surface[triangles]] = np.nan
    return values.reshape(shape), ((triangles >= 0) & is_small[triangles]).reshape(shape)


def _nearest_around(camera: Camera, seen: InView, is_covered: np.ndarray) -> np.ndarray:
    nearness, (columns, rows) = np.zeros(is_covered.shape, np.float32), seen.places.astype(int).T
    nearness[rows, columns] = seen.inverse_depths
    nearest = _spread(nearness, MAX_SPAN / 2, camera)
    return np.where(is_covered & (nearest > 0), nearest, np.nan)


def lidar_map(frame: Frame, lidar: Lidar) -> LidarMap:
    """`frame` has its pose as given, which is the one that the sweeps' own go with."""
    camera, keep = frame.camera.within(MAP_SIDE), frame.load().keep
    is_masked = np.zeros(camera.size[::-1], bool) if keep is None else ~images.resize_mask(keep, camera.size)
    scans = [Scan(np.zeros((0, 3)), np.zeros(0, bool)), *map(lidar.scan, lidar.sweeps_at(frame.timestamp))]
    seen = _in_view(camera, Scan(*map(np.concatenate, zip(*scans, strict=True))), is_masked)
    values, is_covered = _between_returns(camera, seen)
    places, inverse_depths = seen.places[seen.is_still], seen.inverse_depths[seen.is_still]
    # A pole may be one return wide.
    columns, rows = places.astype(int).T
    values[rows, columns] = np.where(np.isnan(values[rows, columns]), inverse_depths, values[rows, columns])
    values[is_masked] = np.nan
    rays = np.c_[places, np.ones(len(places))] @ np.linalg.inv(camera.matrix).T
    sample = (rays / inverse_depths[:, None])[:: len(rays) // SAMPLED_RETURNS + 1]
    maps = values, _nearest_around(camera, seen, is_covered)
    inverse_depth, nearest = (pick_pixels(torch.from_numpy(x).float(), frame.camera.size).half() for x in maps)
    return LidarMap(inverse_depth, nearest, sample)


def _is_solid(witnesses: Sequence[tuple[Camera, Tensor]], points: Tensor) -> Tensor:
    """False where other frames' sweeps passed through."""
    votes = points.new_zeros(len(points))
    for other, nearest in witnesses:
        found, depth, inside = other.look_up(nearest.to(points.device), points)
        votes += inside & (found * depth * CLEAR_RATIO < 1)
    return votes < MIN_WITNESSES


def joined(
    cameras: Sequence[Camera], stereo: Sequence[Tensor], scanned: Sequence[LidarMap], device: torch.device
) -> list[Tensor]:
    """The lidar's depths where it has any, and stereo's where it did not look.

    Other frames must confirm a depth and not see through it, which leaves out what moves with no track or mask.
    """
    confirmed, maps = confirm(cameras, [own.inverse_depth for own in scanned], device), []
    for index, others in enumerate(nearest_frames(cameras, WITNESSES.stop)):
        is_lidar = scanned[index].nearest.isfinite() | confirmed[index].isfinite()
        witnesses = [(cameras[other], scanned[other].nearest) for other in others[WITNESSES]]
        both = confirmed[index].where(is_lidar, stereo[index])
        maps.append(sifted(cameras[index], both, partial(_is_solid, witnesses), device))
    return maps
