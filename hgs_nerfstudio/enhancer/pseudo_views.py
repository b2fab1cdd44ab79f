"""Pseudo views: when they are made, where they stand, and how they are kept."""

import io
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from scipy.spatial import KDTree

from hgs_nerfstudio.enhancer.config import RefinementConfig
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.poses import PoseIndex, interpolate, pose_from, unit
from hgs_nerfstudio.geometry.world import up_direction
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.frame import Photo

LANE_WIDTH = 3.5
CACHED_VIEWS = 96


def rounds_due(config: RefinementConfig, step: int, total_steps: int) -> int:
    """How many rounds come before this step. They divide the end of the run evenly."""
    starts = (config.start + (1 - config.start) * done / config.rounds for done in range(config.rounds))
    return sum(step >= int(start * total_steps) for start in starts)


def neighbouring_lanes(cameras: Sequence[Camera], metres_per_unit: float) -> list[Camera]:
    """The cameras moved a lane to the left of their way, and then to the right."""
    up, positions = up_direction(cameras), np.stack([camera.position for camera in cameras])
    moved: list[list[Camera]] = [[], []]
    tree = KDTree(positions)
    for camera in cameras:
        # A camera may look sideways, so the road's direction comes from the path.
        nearby = positions[tree.query(camera.position, np.arange(min(len(cameras), 16)) + 1)[1]]
        aside = unit(np.cross(up, np.linalg.svd(nearby - nearby.mean(0), full_matrices=False)[2][0]))
        for lane, sign in zip(moved, (1, -1), strict=True):
            sign *= 1 if aside @ camera.rotation[:, 0] <= 0 else -1
            lane.append(
                camera.at(pose_from(camera.rotation, camera.position + sign * aside * LANE_WIDTH / metres_per_unit))
            )
    return moved[0] + moved[1]


def cameras_for_round(
    number: int, config: RefinementConfig, train: Sequence[Camera], targets: Sequence[Camera], index: PoseIndex
) -> list[Camera]:
    """Rounds count from 1, and the last stands on the targets."""
    targets = targets or neighbouring_lanes(train, index.metres_per_unit)
    count = min(len(targets), config.max_views)
    chosen = (targets[int((place + (number - 1) / config.rounds) * len(targets) / count)] for place in range(count))
    share = number / config.rounds
    return [camera.at(interpolate(train[index.nearest(camera.pose)].pose, camera.pose, share)) for camera in chosen]


class PseudoViews:
    """Kept as PNG bytes, which is how they go into checkpoints too."""

    def __init__(self, rounds: int = 0, views: Sequence[dict] = ()) -> None:
        self.rounds, self._views = rounds, list(views)
        self.view = lru_cache(CACHED_VIEWS)(self._decode)

    def __len__(self) -> int:
        return len(self._views)

    def stored(self) -> dict:
        return {"rounds": self.rounds, "views": self._views}

    def add(self, camera: Camera, rgb: np.ndarray, keep: np.ndarray) -> None:
        png = bytearray(images.encoded(np.dstack([rgb, keep.astype(np.uint8) * 255]), ".png"))
        self._views.append({"camera": camera.to_dict(), "png": torch.frombuffer(png, dtype=torch.uint8)})

    def _decode(self, index: int) -> tuple[Camera, Photo]:
        pixels = np.array(Image.open(io.BytesIO(self._views[index]["png"].numpy().tobytes())))
        return Camera.from_dict(self._views[index]["camera"]), Photo(pixels[..., :3].copy(), pixels[..., 3] > 0)
