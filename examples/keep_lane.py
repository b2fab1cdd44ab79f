"""Steer a car between the lane markings, by what it renders: python examples/keep_lane.py CONFIG_YML"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from hgs_nerfstudio import Camera, Offset, Rendering, Run


def bearing_of_lane(camera: Camera, view: Rendering) -> float:
    """Radians to the right, toward the middle of the white paint 4 to 11 m ahead."""
    rows, columns = np.indices(view.depth.shape)
    right = (columns + 0.5 - camera.cx) / camera.fx * view.depth
    is_road = (rows > camera.cy) & (view.depth > 4) & (view.depth < 11) & (np.abs(right) < 3)
    is_paint = is_road & (view.rgb.min(-1) > 1.25 * np.median(view.rgb[is_road]))
    sides = right[is_paint & (right < 0)], right[is_paint & (right > 0)]
    return float(np.arctan(sum(map(np.median, sides)) / 2 / 7)) if all(map(len, sides)) else 0.0


def drive(run: Run, camera: Camera, metres: int) -> Iterator[Camera]:
    """A metre a step, for as long as the picture can be trusted. The dataset's z must be up, as Para-Lane's is."""
    for _ in range(metres):
        view = run.render(camera, enhance=False)
        if view.confidence.mean() < 0.2:
            return
        pose = camera.pose.copy()
        pose[:3, :3] = Rotation.from_euler("z", -0.6 * bearing_of_lane(camera, view)).as_matrix() @ camera.rotation
        pose[:2, 3] += pose[:2, 2] / run.metres_per_unit
        camera = camera.at(pose)
        yield camera


if __name__ == "__main__":
    street = Run(sys.argv[1])
    (start,) = street.moved(street.frames()[:1], Offset(lateral=0.7))
    for place in drive(street, start.camera, 40):
        print(place.position.round(2))
