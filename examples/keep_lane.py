"""Steer a car between the lane markings, by what it renders: python examples/keep_lane.py RUN"""

import sys
from collections.abc import Iterator

import numpy as np

from hgs_nerfstudio import Camera, Offset, Rendering, Run
from hgs_nerfstudio.scene.frame import Frame

# In metres: the paint that counts lies between these depths and within REACH to each side, and the car aims at AIM.
NEAREST, FURTHEST, REACH, AIM = 4.0, 11.0, 3.0, 7.0
# Paint is this many times as bright as the road.
PAINT_CONTRAST = 1.25
STEERING_GAIN, MIN_CONFIDENCE = 0.6, 0.2


def bearing_of_lane(camera: Camera, view: Rendering) -> float:
    """Degrees to the right, toward the middle of the white paint ahead."""
    rows, columns = np.indices(view.depth.shape)
    right = (columns + 0.5 - camera.cx) / camera.fx * view.depth
    is_road = (rows > camera.cy) & (view.depth > NEAREST) & (view.depth < FURTHEST) & (np.abs(right) < REACH)
    if not is_road.any():
        return 0.0
    is_paint = is_road & (view.rgb.min(-1) > PAINT_CONTRAST * np.median(view.rgb[is_road]))
    sides = right[is_paint & (right < 0)], right[is_paint & (right > 0)]
    return float(np.degrees(np.arctan(sum(map(np.median, sides)) / 2 / AIM))) if all(map(len, sides)) else 0.0


def drive(run: Run, frame: Frame, metres: int) -> Iterator[Frame]:
    """A metre a step, for as long as the picture can be trusted."""
    for _ in range(metres):
        view = run.render(frame.camera, enhance=False)
        if view.confidence.mean() < MIN_CONFIDENCE:
            return
        turned = run.moved([frame], Offset(yaw=STEERING_GAIN * bearing_of_lane(frame.camera, view)))
        (frame,) = run.moved(turned, Offset(forward=1))
        yield frame


if __name__ == "__main__":
    street = Run(sys.argv[1])
    (start,) = street.moved((street.frames("test") or street.frames("train"))[:1], Offset(lateral=0.7))
    for place in drive(street, start, 40):
        print(place.camera.position.round(2))
