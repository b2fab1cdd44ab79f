"""Following the corners that lie in one camera's masks, and telling which of them move."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Frame

# The longest side at which frames are followed.
SIDE = 1280
# At most this many spots are followed at once, this many pixels apart, each for at most this many seconds.
MOST, GAP, LIFE = 400, 5, 3.0
MIN_QUALITY, WINDOW, PYRAMID_LEVELS = 0.002, (11, 11), 3
# A spot is lost if following it back misses its start by this many pixels.
ROUND_TRIP = 0.7
FIXTURE_FRAMES = 30
# Motion is judged over this many seconds.
LAG = 0.35
# A still spot is at least this many metres away, and at most this many times as far as the ground behind it.
NEAREST, DEEPEST = 2.5, 1.2
# It may stray from there by this many radians, and by this share of its travel in the picture.
STRAY, STRAY_SHARE = 2.5e-3, 0.04
GROUND_SIDE = 320


class Spots(NamedTuple):
    """Those in one frame."""

    numbers: np.ndarray
    """[N] rising"""
    pixels: np.ndarray
    """[N, 2]"""
    rectangles: np.ndarray
    """[N, 4] around the patch of mask that each lies in: left, top, right and bottom. NaN outside the mask."""

    def select(self, rows: np.ndarray) -> "Spots":
        return Spots(*(column[rows] for column in self))

    def shared_with(self, other: "Spots") -> tuple["Spots", "Spots"]:
        _, here, there = np.intersect1d(self.numbers, other.numbers, assume_unique=True, return_indices=True)
        return self.select(here), other.select(there)


def lag_of(series: Sequence[Frame]) -> int:
    """LAG in frames."""
    return max(1, round(LAG / np.median(np.diff([frame.timestamp for frame in series]))))


def _looked_at(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Its grey picture, and what is masked."""
    rgb, keep = frame.load()
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return grey, np.zeros(grey.shape, bool) if keep is None else ~keep


def _fixtures(series: Sequence[Frame]) -> np.ndarray:
    """What is always masked and reaches the picture's edge: a bonnet, or the corners that a lens leaves empty."""
    size = series[0].camera.size
    masks = [images.resize_mask(_looked_at(frame)[1], size) for frame in series[:: len(series) // FIXTURE_FRAMES + 1]]
    labels = cv2.connectedComponents(np.uint8(np.all(masks, axis=0)))[1]
    edges = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return np.isin(labels, edges[edges > 0])


def _followed(before: np.ndarray, after: np.ndarray, pixels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """NaN for those that are lost."""
    if not len(pixels):
        return pixels
    options = {"winSize": WINDOW, "maxLevel": PYRAMID_LEVELS, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
    there, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, pixels, guesses.copy(), **options)
    back, is_back, _ = cv2.calcOpticalFlowPyrLK(after, before, there, there - guesses + pixels, **options)
    is_kept = (is_found & is_back)[:, 0].astype(bool) & (np.linalg.norm(back - pixels, axis=1) < ROUND_TRIP)
    is_kept &= ((there >= 0) & (there < np.array(after.shape[::-1]) - 1)).all(1)
    return np.where(is_kept[:, None], there, np.float32(np.nan))


def _fresh(grey: np.ndarray, masked: np.ndarray, taken: np.ndarray) -> np.ndarray:
    free = masked.astype(np.uint8)
    for x, y in taken.round().astype(int).tolist():
        cv2.circle(free, (x, y), GAP, 0, -1)
    found = cv2.goodFeaturesToTrack(grey, MOST - len(taken), MIN_QUALITY, GAP, mask=free) if len(taken) < MOST else None
    return np.zeros((0, 2), np.float32) if found is None else found[:, 0]


def _rectangles(masked: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(masked.astype(np.uint8))
    rectangles = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(float)
    rectangles[0] = np.nan
    return rectangles[labels[tuple(pixels.round().astype(int).T[::-1])]]


def follow(series: Sequence[Frame]) -> list[Spots]:
    """Spots start in a mask, and go on where it fails."""
    fixed, found, before, count = _fixtures(series), [], None, 0
    numbers, births, (pixels, speeds) = np.zeros(0, int), np.zeros(0), np.zeros((2, 0, 2), np.float32)
    for frame in series:
        grey, masked = _looked_at(frame)
        moved = pixels if before is None else _followed(before, grey, pixels, pixels + speeds)
        is_alive = np.isfinite(moved[:, 0]) & (frame.timestamp - births < LIFE)
        born = _fresh(grey, masked & ~fixed, moved[is_alive])
        numbers = np.r_[numbers[is_alive], count + np.arange(len(born))]
        births = np.r_[births[is_alive], np.full(len(born), frame.timestamp)]
        speeds, pixels = (
            np.vstack([(moved - pixels)[is_alive], np.zeros_like(born)]),
            np.vstack([moved[is_alive], born]),
        )
        found.append(Spots(numbers, pixels.astype(float) + 0.5, _rectangles(masked & ~fixed, pixels)))
        before, count = grey, count + len(born)
    return found


def rays_through(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """[N, 3] in the world, of unit depth."""
    return np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(camera.matrix).T @ camera.rotation.T


def _strays(ground: Ground, camera: Camera, later: Camera, pixels: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether each was `found` where nothing still along its ray could have been."""
    rays, small = rays_through(camera, pixels), camera.within(GROUND_SIDE)
    depths = small.look_up(ground.depth_map(small), torch.from_numpy(camera.position + rays))[0].numpy()
    nearest = NEAREST + np.linalg.norm(later.position - camera.position)
    furthest = np.maximum(DEEPEST * np.nan_to_num(depths, nan=1e4), nearest + 1)[:, None]
    near, far = (later.project(torch.from_numpy(camera.position + rays * z))[0].numpy() for z in (nearest, furthest))
    line = near - far
    shares = (((found - far) * line).sum(1) / (np.square(line).sum(1) + 1e-9)).clip(0, 1)
    leeway = STRAY * later.fx + STRAY_SHARE * np.linalg.norm(found - pixels, axis=1)
    return np.linalg.norm(found - far - shares[:, None] * line, axis=1) > leeway


def moving(series: Sequence[Frame], spots: Sequence[Spots], ground: Ground, has_outlines: bool) -> list[Spots]:
    """In masks that are outlines, whatever stays inside. In rough ones, whatever strays from a still street."""
    lag, votes = lag_of(series), np.zeros(1 + max(own.numbers.max(initial=0) for own in spots))
    for index in range(len(series) - lag):
        now, then = spots[index].shared_with(spots[index + lag])
        if has_outlines:
            votes[now.numbers] += np.where(np.isfinite(then.rectangles[:, 0]), 1, -4)
        elif len(now.numbers):
            cameras = series[index].camera, series[index + lag].camera
            votes[now.numbers] += np.where(_strays(ground, *cameras, now.pixels, then.pixels), 1, -1)
    return [own.select(votes[own.numbers] > 0) for own in spots]
