"""What users stored with each release must go on opening. Never regenerate these samples; add new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hgs_nerfstudio import Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.options import SceneOptions


@pytest.mark.parametrize("sample", sorted(Path(__file__).with_name("samples").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_and_enhancer_render_as_they_did_and_train_on(sample, tmp_path):
    run = Run(sample / "run", data=sample / "scene", enhancer=str(sample / "enhancer"))
    rendering = run.render(run.frames()[1].camera)
    assert (
        np.abs(255 * np.hstack([rendering.rgb_raw, rendering.rgb]) - images.read_rgb(sample / "render.png")).max() < 2
    )
    shutil.copytree(sample / "run", tmp_path / "hybrid-gs-lite/run")
    run.config.max_num_iterations += 2
    longer = Run(training.train(run.config, SceneOptions(sample / "scene"), tmp_path)).pipeline
    assert longer.model.step == run.pipeline.model.step + 2
    assert len(longer.pseudo_views) == len(run.pipeline.pseudo_views) > 0
