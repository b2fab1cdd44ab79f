"""From a scene to the recording and seed points in metres, which a street starts from."""

from collections.abc import Callable

import torch

from hgs_nerfstudio.geometry.cloud import Cloud
from hgs_nerfstudio.geometry.world import Similarity
from hgs_nerfstudio.runtime.console import say
from hgs_nerfstudio.scene.scene import Scene
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.seeding.seed import SeedPoints, seed_points
from hgs_nerfstudio.street.recording import Recording
from hgs_nerfstudio.survey.scale import estimate_scale


def seed_in_metres(
    scene: Scene, to_nerfstudio: Similarity, config: SeedConfig, device: torch.device, own_cloud: Callable[[str], Cloud]
) -> tuple[Recording, SeedPoints]:
    """`scene` is in the dataset's frame. Seeding works in nerfstudio's, since the scale may come from its points."""
    normalised = scene.transformed(to_nerfstudio)
    seed = seed_points(normalised, config, device, own_cloud)
    unit = normalised.metres_per_unit or estimate_scale(seed.cameras(normalised.train), seed.cloud.points.numpy())
    recording, seed = Recording.of(scene, to_nerfstudio, unit), seed.scaled(unit)
    recording = recording.adjusted(list(seed.inverse_depths), seed.poses.numpy())
    if recording.adjustment:
        say(str(recording.adjustment))
    return recording, seed
