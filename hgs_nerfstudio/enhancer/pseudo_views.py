"""Pseudo views: when they are made, where they stand, and how they are kept."""

from collections.abc import Sequence

import numpy as np
import torch

from hgs_nerfstudio.enhancer.config import Rounds
from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.offset import Offset
from hgs_nerfstudio.geometry.poses import PoseIndex, interpolate
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime.decoding import DecodedAhead
from hgs_nerfstudio.scene.frame import Frame, Photo, cameras_of

LANE_WIDTH = 3.5
CACHED_VIEWS = 96


def rounds_due(rounds: Rounds, step: int, total_steps: int) -> int:
    """How many rounds come before this step. They divide the end of the run evenly."""
    starts = (rounds.start + (1 - rounds.start) * done / rounds.total for done in range(rounds.total))
    return sum(step >= int(start * total_steps) for start in starts)


def neighbouring_lanes(frames: Sequence[Frame]) -> list[Frame]:
    """The frames as taken a lane to the left, and then to the right."""
    return [frame.moved(Offset(lateral=side * LANE_WIDTH)) for side in (-1, 1) for frame in frames]


def cameras_for_round(
    number: int, rounds: int, max_views: int, train: Sequence[Frame], targets: Sequence[Frame], index: PoseIndex
) -> list[Camera]:
    """Rounds count from 1, and the last stands on the targets."""
    goals = cameras_of(targets or neighbouring_lanes(train))
    count = min(len(goals), max_views)
    # Where there are more goals than views, each round takes other ones.
    stagger, share = (number - 1) / rounds, number / rounds
    chosen = (goals[int((place + stagger) * len(goals) / count)] for place in range(count))
    return [goal.at(interpolate(train[index.nearest(goal.pose)].camera.pose, goal.pose, share)) for goal in chosen]


class PseudoViews:
    """Kept as PNG bytes, which is how they go into checkpoints too."""

    def __init__(self, rounds: int = 0, views: Sequence[dict] = ()) -> None:
        self.rounds, self._views = rounds, list(views)
        self.cameras = [Camera(**view["camera"]) for view in views]
        self.view = DecodedAhead(self._decode, CACHED_VIEWS)

    def __len__(self) -> int:
        return len(self._views)

    def stored(self) -> dict:
        return {"rounds": self.rounds, "views": self._views}

    def add(self, camera: Camera, rgb: np.ndarray, keep: np.ndarray) -> None:
        png = bytearray(images.encoded(np.dstack([rgb, keep.astype(np.uint8) * 255]), ".png"))
        self._views.append({"camera": camera.to_dict(), "png": torch.frombuffer(png, dtype=torch.uint8)})
        self.cameras.append(camera)

    def _decode(self, index: int) -> tuple[Camera, Photo]:
        pixels = images.decoded(self._views[index]["png"].numpy().tobytes())
        return self.cameras[index], Photo(pixels[..., :3].copy(), pixels[..., 3] > 0)
