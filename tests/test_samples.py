"""What users stored with each release must go on opening. Never regenerate these samples; add new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from nerfstudio.scripts.render import DatasetRender
from safetensors.torch import load_file

from hgs_nerfstudio import Run
from hgs_nerfstudio.imaging import images
from tests.support.helpers import hgs, ns_train
from tests.support.trainers import pseudo_views

SAMPLES = Path(__file__).with_name("samples")
ENHANCER = SAMPLES / "format-1/enhancer"
# Each with its count of training frames, and the target that render.png shows. Today's readers would turn the frames of
# the second, and hold out one that it trained on. It and the third have adjusted poses in a frame that is not metric.
RUNS = {"format-1": (7, 1), "format-1-sideways": (7, -1), "format-1-stock-dataparser": (6, -1)}


def largest_difference(run, name):
    rendering = run.render(run.frames()[RUNS[name][1]].camera)
    pictures = 255 * np.hstack([rendering.rgb_raw, rendering.rgb])
    return np.abs(pictures - images.read_rgb(SAMPLES / name / "render.png")).max()


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_and_enhancer_render_as_they_did_and_train_on(name, tmp_path):
    sample = SAMPLES / name
    run = Run(sample / "run", data=sample / "scene", enhancer=ENHANCER)
    assert len(run.frames("train")) == RUNS[name][0]
    assert largest_difference(run, name) < 2
    assert run.actors == [] and run.render(run.frames("train")[0], enhance=False).labels == []
    folder = shutil.copytree(sample / "run", tmp_path / "run")
    ns_train("--load-dir", folder, "--data", sample / "scene")
    assert torch.load(Run(folder).file)["pipeline"]["_extra_state"]["format_version"] == 2
    assert largest_difference(Run(folder, enhancer=ENHANCER), name) < 2
    ns_train("--load-dir", folder, "--max-num-iterations", 14)
    longer = Run(folder)
    assert longer.file.name == "step-000000013.ckpt"
    assert pseudo_views(folder) == pseudo_views(sample / "run") == (1, 1)
    if (sample / "means-after-4-more-steps.npy").exists():
        expected = np.load(sample / "means-after-4-more-steps.npy")
        before, after = (np.abs(x.gaussians().means.numpy() - expected).mean() for x in (run, longer))
        assert after < 0.05 * before


def test_nerfstudios_own_commands_open_a_stored_run(tmp_path, monkeypatch):
    sample = SAMPLES / "format-1-sideways"
    folder = shutil.copytree(sample / "run", tmp_path / "outputs/scene/hybrid-gs-lite/run")
    monkeypatch.chdir(tmp_path)
    names = ["rgb_raw"]
    DatasetRender(
        folder / "config.yml", tmp_path, image_format="png", data=sample / "scene", rendered_output_names=names
    ).main()
    (path,) = tmp_path.glob("test/**/*.png")
    assert np.abs(images.read_rgb(path).astype(int) - images.read_rgb(sample / "render.png")[:, :72]).max() <= 2


@pytest.mark.usefixtures("fresh_accelerator")
def test_a_stored_fine_tuning_continues_on_its_stored_pairs(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "format-1-finetuning", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ENHANCER, tmp_path / "start")
    monkeypatch.chdir(tmp_path)
    options = "--lpips-weight", 0, "--precision", "fp32", "--learning-rate", 1e-3
    hgs("finetune", "--model", "start", "--pairs", "pairs", "--output", "tuned", "--steps", 4, *options)
    ours, theirs = load_file("tuned/weights.safetensors"), load_file("weights-after-4-steps.safetensors")
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
