"""Finding the ground under a drive, from the best evidence that there is. In metres."""

from collections.abc import Sequence

import numpy as np
import torch

from hgs_nerfstudio.geometry.carriageway import beyond_all
from hgs_nerfstudio.geometry.course import Course
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.seeding.seed import SeedPoints
from hgs_nerfstudio.survey.ground_fit import ON_LIDAR, ON_MARKINGS, ON_SEED_POINTS, fit_ground
from hgs_nerfstudio.survey.painting import Keyframe
from hgs_nerfstudio.survey.paving import find_carriageway
from hgs_nerfstudio.survey.road_stereo import road_points
from hgs_nerfstudio.survey.scale import camera_height

# With fewer exact points a frame than this, the road keeps its rough fit.
MIN_ROAD_POINTS = 5
# The road's own slope goes on for SHOULDER beyond the carriageway, and gives way to the land's over BANK.
SHOULDER, BANK = 1.0, 4.0


def find_ground(keyframes: Sequence[Keyframe], seed: SeedPoints, courses: Sequence[Course]) -> Ground | None:
    """A fit to the lidar, or else a rough fit to the seed points and then one to the carriageway's markings.

    None if there is no road.
    """
    cameras, photos = [keyframe.camera for keyframe in keyframes], [keyframe.photo for keyframe in keyframes]
    points, returns = seed.cloud.points, seed.returns.numpy()
    if len(returns) and (height := camera_height(cameras, returns)) is not None:
        return fit_ground(cameras, returns, height, ON_LIDAR, courses)
    height = camera_height(cameras, points.numpy())
    if height is None:
        return None
    land = fit_ground(cameras, points.numpy(), height, ON_SEED_POINTS, courses)
    carriageways = [find_carriageway(course, land, keyframes) for course in courses]
    matched = road_points(cameras, photos, points, land)
    # Beyond a carriageway, a hedge's pixels pass for road.
    exact = matched[beyond_all(carriageways, matched) < 0].numpy()
    if len(exact) < MIN_ROAD_POINTS * len(cameras):
        return land
    road = fit_ground(cameras, exact, camera_height(cameras, exact) or height, ON_MARKINGS, courses)
    nodes = road.nodes()
    land_shares = ((beyond_all(carriageways, nodes) - SHOULDER) / BANK).clamp(0, 1)
    return road.raised(-land_shares * land.height_above(nodes).nan_to_num())


def describe_ground(ground: Ground | None, keyframes: Sequence[Keyframe]) -> str:
    if ground is None:
        return "No road runs under the cameras, so training assumes none."
    positions = torch.from_numpy(np.stack([keyframe.camera.position for keyframe in keyframes])).float()
    return f"The road is {ground.height_above(positions).nanmedian():.2f} m below the cameras."
