"""The street's priors, on streets that are not the usual one, against the same method with them off."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hgs_nerfstudio import Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.evaluation.levels import remoteness
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.splats.config import plain_splats
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.synthetic.capture import EUVS_FRAME, build_street, ensure_capture
from hgs_nerfstudio.synthetic.terrain import place
from tests.support.helpers import SMALL_STREET, psnr, small_config

ROUTES = ("left", "right", "opposite", "crossing")
STREETS = {
    "curved, steep, cambered, tilted and not metric": (
        {"curve": 0.012, "climb": 0.1, "camber": 0.04, "layout": "euvs"},
        (),
    ),
    "three cameras of different exposure": ({"camera_yaws": (0.0, -45.0, 45.0), "frames": 8, "layout": "euvs"}, ()),
    "two traversals": ({"routes": ("left", "middle", *ROUTES[1:]), "frames": 8}, ("clip_0", "clip_1")),
    "no road": ({"ground": False}, ()),
}


def fit(scene, folder, plain):
    # Completion has tests of its own. Where nothing was seen, PSNR prefers plain grey to any guess.
    config = small_config(150, pipeline__enhancer__model="none", pipeline__model__street__completion=False)
    if plain:
        config.pipeline.model.street = plain_splats()
    return Run(training.train(config, scene, folder))


def scores_by_level(run):
    frames, scene, scores = run.frames(), run.street.recording.scene, {}
    for frame, gap in list(zip(frames, remoteness(scene.train, scene.targets), strict=True))[::2]:
        rgb, keep = frame.load()
        scores.setdefault(min(gap.level, 2) if gap.level < 3 else 3, []).append(
            psnr(run.render(frame.camera).rgb, rgb / 255, keep)
        )
    return {level: np.mean(values) for level, values in scores.items()}


@pytest.mark.parametrize("name", STREETS)
def test_the_priors_help_at_every_level(name, tmp_path):
    changes, train = STREETS[name]
    config = replace(SMALL_STREET, **{"routes": ROUTES} | changes)
    ensure_capture(config, tmp_path / "scene")
    ours, plain = (
        fit(SceneOptions(tmp_path / "scene", train=train), tmp_path / str(off), off) for off in (False, True)
    )
    scores, plain_scores = scores_by_level(ours), scores_by_level(plain)
    assert 3 in scores
    assert len(scores) == 2
    assert all(scores[level] > plain_scores[level] + 0.3 for level in scores), (scores, plain_scores)

    street = ours.street
    if not config.ground:
        assert not (street.parts == Part.ROAD).any()
        return
    is_euvs = config.layout == "euvs"
    assert ours.metres_per_unit == pytest.approx(7 if is_euvs else 1, rel=0.1)
    road = np.array([place(build_street(config).terrain, along, left) for along in (8, 11, 14) for left in (3, 0, -3)])
    road = street.recording.from_dataset.points(EUVS_FRAME.points(road) if is_euvs else road)
    assert street.ground.height_above(torch.from_numpy(road).float()).abs().mean() < 0.08
    if len(config.camera_yaws) > 1:
        gains = street.exposure.gains.detach().view(3, -1).mean(1)
        assert gains[1] > gains[0] > gains[2]
