"""From seed points in metres to the ground, the depths that guide training, and the Gaussians that it starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.seed import SeedPoints
from hgs_nerfstudio.splats import start
from hgs_nerfstudio.splats.config import StreetConfig
from hgs_nerfstudio.survey.ground_fit import BENDING_ON_LIDAR, fit_ground
from hgs_nerfstudio.survey.painting import Keyframe
from hgs_nerfstudio.survey.road_layer import road_layer
from hgs_nerfstudio.survey.road_stereo import road_points
from hgs_nerfstudio.survey.scale import camera_height
from hgs_nerfstudio.survey.sky_layer import sky_layer

# Depth maps ride in every checkpoint, so larger ones are thinned to about this width.
GUIDE_WIDTH = 640
# The road and sky are painted from every keyframe at once, at no more than this width.
PAINT_WIDTH = 960
# With fewer exact points a frame than this, the road keeps its rough fit.
MIN_ROAD_POINTS = 5
# The most of the budget of Gaussians that goes to the sky, to the road, and within that to the road's edges. Seed
# points get the rest.
SKY_SHARE, ROAD_SHARE, ROAD_DETAIL_SHARE = 0.2, 0.6, 0.25


class Survey(NamedTuple):
    ground: Ground | None
    inverse_depths: dict[int, Tensor]
    layers: list[start.Layer]


def keyframes_of(frames: Sequence[Frame], seed: SeedPoints) -> list[Keyframe]:
    keyframes = []
    for (index, inverse_depth), camera in zip(seed.inverse_depths.items(), seed.cameras(frames), strict=True):
        frame = frames[index].seen_by(camera.within(PAINT_WIDTH))
        keyframes.append(Keyframe(frame.camera, frame.load(), pick_pixels(inverse_depth, frame.camera.size)))
    return keyframes


def find_ground(keyframes: Sequence[Keyframe], seed: SeedPoints) -> Ground | None:
    """A fit to the lidar, or else a rough fit to the seed points and then one to the road's own markings.

    None if there is no road.
    """
    cameras, photos = [keyframe.camera for keyframe in keyframes], [keyframe.photo for keyframe in keyframes]
    points, returns = seed.cloud.points, seed.returns.numpy()
    if len(returns) and (height := camera_height(cameras, returns)) is not None:
        return fit_ground(cameras, returns, height, BENDING_ON_LIDAR)
    height = camera_height(cameras, points.numpy())
    if height is None:
        return None
    rough = fit_ground(cameras, points.numpy(), height)
    exact = road_points(cameras, photos, points, rough).numpy()
    if len(exact) < MIN_ROAD_POINTS * len(cameras):
        return rough
    return fit_ground(cameras, exact, camera_height(cameras, exact) or height)


def describe_ground(ground: Ground | None, keyframes: Sequence[Keyframe]) -> str:
    if ground is None:
        return "No road runs under the cameras, so training assumes none."
    positions = torch.from_numpy(np.stack([keyframe.camera.position for keyframe in keyframes])).float()
    return f"The road is {ground.height_above(positions).nanmedian():.2f} m below the cameras."


def _guide(keyframe: Keyframe, ground: Ground | None) -> Tensor:
    """The keyframe's inverse depths for the loss. On `ground` they are left unknown, since its own fit is better."""
    camera = keyframe.camera.within(GUIDE_WIDTH)
    guide = pick_pixels(keyframe.inverse_depth, camera.size).float()
    if ground is not None:
        guide[~start.is_above_road(camera.lift(1 / guide), ground) & (guide > 0)] = torch.nan
    return guide.half()


def survey_street(frames: Sequence[Frame], seed: SeedPoints, config: StreetConfig, max_gaussians: int) -> Survey:
    """Its layers hold at most `max_gaussians` in all."""
    keyframes, cloud, ground, layers = keyframes_of(frames, seed), seed.cloud, None, []
    if config.road:
        ground = find_ground(keyframes, seed)
        say(describe_ground(ground, keyframes))
    if ground is not None:
        cloud = cloud.select(start.is_above_road(cloud.points, ground))
        budgets = (int(share * max_gaussians) for share in (ROAD_SHARE, ROAD_DETAIL_SHARE))
        layers.append(road_layer(ground, keyframes, *budgets))
    if config.sky:
        layers.append(sky_layer(keyframes, int(SKY_SHARE * max_gaussians)))
    cloud = cloud.thinned(max_gaussians - sum(len(layer.means) for layer in layers))
    objects = start.object_layer(cloud, [keyframe.camera for keyframe in keyframes])
    pairs = zip(seed.inverse_depths, keyframes, strict=True)
    # Lidar is as exact as the road's own fit, and its depths there keep the air above the road clear.
    better_fit = None if len(seed.returns) else ground
    guides = {index: _guide(keyframe, better_fit) for index, keyframe in pairs if config.depth_weight}
    return Survey(ground, guides, [objects, *layers])
