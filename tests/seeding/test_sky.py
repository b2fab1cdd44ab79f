"""The sky in any light, against the ray caster."""

import numpy as np
import pytest

from hgs_nerfstudio.raster.types import SH_DC
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.splats.start import Part
from tests.support import layouts
from tests.support.helpers import small_config
from tests.support.trainers import prepared
from tests.support.truth import TRUTH

# What multiplies the sky's colours, and the street's.
LIGHTS = {
    "dusk": ((0.3, 0.3, 0.3), (0.3, 0.3, 0.3)),
    "sunset": ((1.0, 0.65, 0.35), (1.0, 0.65, 0.35)),
    "night under sodium lamps": ((0.04, 0.05, 0.1), (0.9, 0.6, 0.25)),
}


@pytest.mark.parametrize("light", LIGHTS)
def test_the_dome_takes_the_photographs_sky(street, tmp_path, light):
    frames = read_scene(street).train
    layouts.write_frames(tmp_path / "scene", frames)
    truths = [TRUTH.render(frame.camera) for frame in frames]
    pictures = [truth.rgb * np.where(truth.depth[..., None] == 0, *LIGHTS[light]) for truth in truths]
    for index, picture in enumerate(pictures):
        layouts.save(tmp_path / f"scene/images/{index:03d}.png", np.round(255 * picture).astype(np.uint8))
    start = prepared(small_config(1), tmp_path / "scene", tmp_path).pipeline.model.street
    found, is_sky = start.inverse_depths[5].numpy() == 0, truths[5].depth == 0
    assert found[is_sky].mean() > 0.5
    assert is_sky[found].mean() > 0.8
    dome = start.gaussians.means[start.parts == Part.SKY].detach()
    shown, _, is_in_view = start.recording.scene.train[5].camera.look_up(start.inverse_depths[5], dome)
    colours = start.gaussians.features_dc[start.parts == Part.SKY][is_in_view & (shown == 0)].detach() * SH_DC + 0.5
    np.testing.assert_allclose(colours.median(0).values, np.median(pictures[5][is_sky], axis=0), atol=0.02)
