"""What seeding found out about a scene, which training and rendering need for as long as the run exists."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hgs_nerfstudio.console import say
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.raster.types import Gaussians
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding import road
from hgs_nerfstudio.seeding.seed import Seed
from hgs_nerfstudio.splats import start
from hgs_nerfstudio.splats.config import StreetConfig
from hgs_nerfstudio.splats.painting import Witness
from hgs_nerfstudio.splats.road_layer import road_layer

# Depth maps ride in every checkpoint, so larger ones are thinned to about this width.
GUIDE_WIDTH = 640
ROAD_SHARE = 0.25


class Survey(NamedTuple):
    metres_per_unit: float
    ground: Ground | None
    keyframes: list[int]
    poses: Tensor
    """[K, 4, 4] the keyframes' adjusted poses"""
    inverse_depths: dict[int, Tensor]

    def stored(self) -> dict:
        return self._asdict() | {"ground": self.ground and self.ground._asdict()}

    @staticmethod
    def restored(stored: dict) -> "Survey":
        return Survey(**stored | {"ground": stored["ground"] and Ground(**stored["ground"])})


def _guide(inverse_depth: Tensor) -> Tensor:
    if max(inverse_depth.shape) <= GUIDE_WIDTH:
        return inverse_depth
    scale = GUIDE_WIDTH / max(inverse_depth.shape)
    return torch.nn.functional.interpolate(inverse_depth[None, None], scale_factor=scale, mode="nearest-exact")[0, 0]


def survey_street(
    frames: Sequence[Frame],
    seed: Seed,
    metres_per_unit: float | None,
    config: StreetConfig,
    sh_degree: int,
    budget: int,
) -> tuple[Survey, Gaussians, Tensor]:
    """The survey, the first Gaussians, and the part of the street that each belongs to."""
    cameras, cloud = seed.cameras(frames), seed.cloud
    height = road.camera_height(cameras, cloud.points.numpy())
    if metres_per_unit is None:
        metres_per_unit = road.estimate_scale(cameras, cloud.points.numpy(), height)
        basis = f"cameras are {road.USUAL_CAMERA_HEIGHT} m above the road"
        basis = basis if height else f"typical point is {road.USUAL_DISTANCE:.0f} m from the cameras"
        say(f"The scene gives no metric scale, so its {basis}. street-data --metres-per-unit sets the true one.")
    pairs = zip(seed.inverse_depths.items(), cameras, strict=True)
    witnesses = [Witness(camera, frames[index].seen_by(camera).load(), values) for (index, values), camera in pairs]
    ground, layers = None, []
    if config.road and height is None:
        say("No road runs under the cameras, so training assumes none.")
    elif config.road and height is not None:
        ground = road.fit_ground(cameras, cloud.points.numpy(), height, metres_per_unit)
        cloud = start.above_ground(cloud, ground, metres_per_unit)
        layers.append(road_layer(ground, witnesses, metres_per_unit, int(budget * ROAD_SHARE)))
        say(f"The road is {height * metres_per_unit:.2f} m below the cameras.")
    if config.sky:
        layers.append(start.sky_layer(witnesses, metres_per_unit))
    guides = {index: _guide(values) for index, values in seed.inverse_depths.items() if config.depth_weight}
    if ground is not None and guides:
        for index, camera in zip(guides, cameras, strict=True):
            guide = guides[index].float()
            heights = ground.measure(camera.resized(*guide.shape[::-1]).lift(1 / guide).flatten(0, 1))[0].view_as(guide)
            guides[index] = guide.where(~(heights < start.ROAD_CLEARANCE / metres_per_unit), torch.nan).half()
    survey = Survey(float(metres_per_unit), ground, list(seed.inverse_depths), seed.poses, guides)
    return survey, *start.assemble([start.object_layer(cloud, cameras), *layers], sh_degree)
