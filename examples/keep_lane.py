"""Drive a street by its lane markings, and write what the car saw: python examples/keep_lane.py RUN VIDEO.mp4"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from hgs_nerfstudio import Mount, PixelClass, Rig, RigCamera
from hgs_nerfstudio.imaging.video import write_video

CAMERA = RigCamera(Mount(pitch=-3), size=(480, 270), fx=340)
# In metres: the paint that counts lies between these depths and within REACH to each side of the route.
NEAREST, FURTHEST, REACH, LANE_WIDTHS = 4.0, 12.0, 2.6, (2.7, 4.0)
# Paint is this many times as bright as the road, and a line has this many pixels.
PAINT_CONTRAST, LINE_PIXELS = 1.25, 20
WHEELBASE, STEP = 2.7, 0.1
# It aims at the route's point this many seconds ahead, and stays this many seconds and metres behind another.
AIM, HEADWAY, STANDING_GAP = 0.7, 0.8, 4.0


def lane_middle(view: dict[str, np.ndarray], route: np.ndarray) -> float:
    """Metres to the left of the route: midway between the lines beside it, or 0 if there is no such pair."""
    depth, brightness = view["depth"], view["rgb"].min(-1)
    left = (CAMERA.size[0] / 2 - 0.5 - np.arange(depth.shape[1])) / CAMERA.optics.params[0] * depth
    aside = left - np.interp(depth, *route.T)
    is_road = (view["classes"] == PixelClass.ROAD) & (depth > NEAREST) & (depth < FURTHEST) & (np.abs(aside) < REACH)
    paint = (
        aside[is_road & (brightness > PAINT_CONTRAST * np.median(brightness[is_road]))] if is_road.any() else aside[:0]
    )
    lines = [np.median(side) for side in (paint[paint > 0], paint[paint < 0]) if len(side) >= LINE_PIXELS]
    return float(np.mean(lines)) if len(lines) == 2 and LANE_WIDTHS[0] < lines[0] - lines[1] < LANE_WIDTHS[1] else 0.0


def action_for(view: dict[str, np.ndarray], info: dict[str, Any]) -> np.ndarray:
    """Pure pursuit of the lane's middle, at the recorded speed unless something is ahead."""
    route = info["route"]
    ahead, left = route[np.abs(route[:, 0] - max(NEAREST, AIM * info["speed"])).argmin()]
    left += lane_middle(view, route)
    steering, speed = np.arctan(2 * WHEELBASE * left / (ahead**2 + left**2)), info["recorded_speed"]
    for x, y, _, length, width, *_ in (actor["box"] for actor in info["actors"]):
        if x > 0 and abs(y - np.interp(x, *route.T)) < (width + 2) / 2:
            speed = min(speed, max(0, x - length / 2 - STANDING_GAP) / HEADWAY)
    return np.array([steering - info["steering"], speed - info["speed"]]) / (2 * STEP)


def drive(run: Any, left: float = 0.0) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
    """Each step's picture and info."""
    env = gymnasium.make(
        "hgs_nerfstudio:HybridGS/Street-v0", run=run, rig=Rig({"front": CAMERA}), max_episode_steps=6000
    )
    (observation, info), is_over = env.reset(seed=0, options={"left": left}), False
    while not is_over:
        observation, _, is_ended, is_cut_short, info = env.step(action_for(observation["front"], info))
        is_over = is_ended or is_cut_short
        yield observation["front"]["rgb"], info


if __name__ == "__main__":
    pictures, infos = zip(*drive(sys.argv[1]), strict=True)
    write_video(Path(sys.argv[2]), pictures, round(1 / STEP))
    print(f"{infos[-1]['ending'] or 'timed out'}, {infos[-1]['route_completion']:.0%} of the way")
