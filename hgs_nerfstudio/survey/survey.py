"""What seeding found out about a scene, which training and rendering need for as long as the run exists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgs_nerfstudio.geometry.camera import Camera
from hgs_nerfstudio.geometry.ground import Ground
from hgs_nerfstudio.imaging.filters import pick_pixels
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.frame import Frame
from hgs_nerfstudio.seeding.seed import Seed
from hgs_nerfstudio.splats import start
from hgs_nerfstudio.splats.config import StreetConfig
from hgs_nerfstudio.survey import road
from hgs_nerfstudio.survey.painting import Witness
from hgs_nerfstudio.survey.road_layer import road_layer
from hgs_nerfstudio.survey.road_stereo import road_points
from hgs_nerfstudio.survey.sky_layer import sky_layer

# Depth maps ride in every checkpoint, so larger ones are thinned to about this width.
GUIDE_WIDTH = 640
# The road and sky are painted from every keyframe at once, at no more than this width.
PAINT_WIDTH = 960
# With fewer exact points a frame than this, the road keeps its rough fit.
MIN_ROAD_POINTS = 5
# Of the budget of Gaussians, the road may spend this on detail.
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
        return Survey(**stored)._replace(ground=stored["ground"] and Ground(**stored["ground"]))


def _witness(frame: Frame, inverse_depth: Tensor) -> Witness:
    return Witness(frame.camera, frame.load(), pick_pixels(inverse_depth, frame.camera.size))


def _ground(witnesses: Sequence[Witness], points: Tensor, height: float, metres_per_unit: float) -> Ground:
    cameras, photos = [witness.camera for witness in witnesses], [witness.photo for witness in witnesses]
    rough = road.fit_ground(cameras, points.numpy(), height, metres_per_unit)
    exact = road_points(cameras, photos, points, rough, metres_per_unit).numpy()
    if len(exact) < MIN_ROAD_POINTS * len(cameras):
        return rough
    return road.fit_ground(cameras, exact, road.camera_height(cameras, exact) or height, metres_per_unit)


def _guide(witness: Witness, ground: Ground | None, metres_per_unit: float) -> Tensor:
    """The witness's inverse depths for the loss. On the road they are left unknown, since its own fit is better."""
    camera = witness.camera.within(GUIDE_WIDTH)
    guide = pick_pixels(witness.inverse_depth, camera.size).float()
    if ground is not None:
        guide[~start.is_above_road(camera.lift(1 / guide), ground, metres_per_unit) & (guide > 0)] = torch.nan
    return guide.half()


def _scale(cameras: Sequence[Camera], points: np.ndarray, height: float | None) -> float:
    basis = f"its cameras are taken to be {road.USUAL_CAMERA_HEIGHT} m above the road"
    basis = basis if height else f"its typical point is taken to be {road.USUAL_DISTANCE:.0f} m from the cameras"
    say(f"The scene gives no metric scale, so {basis}. street-data --metres-per-unit sets the true one.")
    return road.estimate_scale(cameras, points, height)


def survey_street(
    frames: Sequence[Frame], seed: Seed, metres_per_unit: float | None, config: StreetConfig, max_gaussians: int
) -> tuple[Survey, list[start.Layer]]:
    """The survey, and the layers that training starts from."""
    cameras, cloud = seed.cameras(frames), seed.cloud
    height = road.camera_height(cameras, cloud.points.numpy())
    metres_per_unit = float(metres_per_unit or _scale(cameras, cloud.points.numpy(), height))
    witnesses = {
        index: _witness(frames[index].seen_by(camera.within(PAINT_WIDTH)), values)
        for (index, values), camera in zip(seed.inverse_depths.items(), cameras, strict=True)
    }
    ground, layers = None, []
    if config.road and height is None:
        say("No road runs under the cameras, so training assumes none.")
    elif config.road and height is not None:
        say(f"The road is {height * metres_per_unit:.2f} m below the cameras.")
        ground = _ground(list(witnesses.values()), cloud.points, height, metres_per_unit)
        cloud = cloud.select(start.is_above_road(cloud.points, ground, metres_per_unit))
        layers.append(road_layer(ground, list(witnesses.values()), metres_per_unit, int(max_gaussians * ROAD_SHARE)))
    if config.sky:
        layers.append(sky_layer(list(witnesses.values()), metres_per_unit))
    guides = {i: _guide(witness, ground, metres_per_unit) for i, witness in witnesses.items() if config.depth_weight}
    survey = Survey(metres_per_unit, ground, list(witnesses), seed.poses, guides)
    return survey, [start.object_layer(cloud, cameras), *layers]
