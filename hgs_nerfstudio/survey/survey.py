"""From seed points in metres to the ground, the depths that guide training, and the Gaussians that it starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.geometry.carriageway import Carriageway
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.seed import SeedPoints
from hgs_nerfstudio.splats import start
from hgs_nerfstudio.splats.config import StreetConfig
from hgs_nerfstudio.survey.courses import courses_of
from hgs_nerfstudio.survey.ground_search import describe_ground, find_ground
from hgs_nerfstudio.survey.object_layers import object_layers
from hgs_nerfstudio.survey.painting import Keyframe
from hgs_nerfstudio.survey.paving import find_carriageway, steadied
from hgs_nerfstudio.survey.road_layer import road_layers
from hgs_nerfstudio.survey.shading import find_shadings, unshaded
from hgs_nerfstudio.survey.sky_layer import sky_layer
from hgs_nerfstudio.survey.unfitted import unfitted_layers
from hgs_nerfstudio.survey.verges import find_verges

# Depth maps ride in every checkpoint, so larger ones are thinned to about this width.
GUIDE_WIDTH = 480
# The road and sky are painted from every keyframe at once, at no more than this width, whatever size trains.
PAINT_WIDTH = 960
# The most of the budget of Gaussians that goes to the sky and to the road. Objects start with this share of the rest.
SKY_SHARE, ROAD_SHARE, OBJECT_SHARE = 0.2, 0.3, 0.85


class Survey(NamedTuple):
    ground: Ground | None
    carriageways: list[Carriageway]
    inverse_depths: dict[int, Tensor]
    layers: list[start.Layer]
    shadings: dict[str, Tensor]
    """By sensor: what has been taken out of the layers' colours."""


def keyframes_of(frames: Sequence[Frame], seed: SeedPoints) -> list[Keyframe]:
    keyframes = []
    for (index, inverse_depth), camera in zip(seed.inverse_depths.items(), seed.cameras(frames), strict=True):
        frame = frames[index].seen_by(camera).whole(PAINT_WIDTH)
        keyframes.append(
            Keyframe(frame.camera, frame.load(), pick_pixels(inverse_depth, frame.camera.size), frame.sensor)
        )
    return keyframes


def _guide(keyframe: Keyframe, ground: Ground | None) -> Tensor:
    """The keyframe's inverse depths for the loss. On `ground` they are left unknown, since its own fit is better."""
    camera = keyframe.camera.within(GUIDE_WIDTH)
    guide = pick_pixels(keyframe.inverse_depth, camera.size).float()
    if ground is not None:
        guide[~start.is_above_road(camera.lift(1 / guide), ground) & (guide > 0)] = torch.nan
    return guide.half()


def survey_street(
    frames: Sequence[Frame], seed: SeedPoints, config: StreetConfig, max_gaussians: int, is_fitted: bool = True
) -> Survey:
    """Its layers hold at most `max_gaussians` in all."""
    keyframes, courses, cloud = keyframes_of(frames, seed), courses_of(frames), seed.cloud
    layers = [sky_layer(keyframes, int(SKY_SHARE * max_gaussians))] if config.sky else []
    ground, carriageways, verges, shadings = None, [], [], {}
    if config.road:
        ground = find_ground(keyframes, seed, courses)
        say(describe_ground(ground, keyframes))
    if ground is not None:
        cloud = cloud.select(start.is_above_road(cloud.points, ground))
        carriageways = [find_carriageway(course, ground, keyframes) for course in courses]
        if config.verges:
            verges = [find_verges(course, ground, keyframes) for course in courses]
            carriageways = [
                way.within(steadied(own.feet().numpy())) for way, own in zip(carriageways, verges, strict=True)
            ]
        if config.exposure:
            shadings = find_shadings(carriageways, ground, keyframes)
            keyframes = [unshaded(keyframe, shadings[keyframe.sensor]) for keyframe in keyframes]
        layers += road_layers(carriageways, ground, keyframes, int(ROAD_SHARE * max_gaussians))
    room = max_gaussians - sum(len(layer.means) for layer in layers)
    layers = [*object_layers(cloud, verges, keyframes, int(OBJECT_SHARE * room)), *layers]
    if not is_fitted:
        layers = unfitted_layers(layers, keyframes, ground, max_gaussians)
    pairs = zip(seed.inverse_depths, keyframes, strict=True)
    # Lidar is as exact as the road's own fit, and its depths there keep the air above the road clear.
    better_fit = None if len(seed.returns) else ground
    guides = {index: _guide(keyframe, better_fit) for index, keyframe in pairs if config.depth_weight}
    return Survey(ground, carriageways, guides, layers, shadings)
