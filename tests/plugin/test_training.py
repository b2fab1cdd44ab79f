"""Training, saving and resuming: what breaks in a plain splatfacto subclass."""

import shutil

import numpy as np
import pytest
import torch

from hgs_nerfstudio import methods
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.plugin import pipeline
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import tensor_files
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.splats.start import Part
from hgs_nerfstudio.stored import checkpoints
from tests.support import layouts
from tests.support.helpers import call, files_below, psnr, small_config
from tests.support.trainers import assert_same_end, prepared, pseudo_views


def test_the_methods_defaults():
    full, lite, instant, paper = (spec.config for spec in methods.ALL)
    assert (full.max_num_iterations, full.pipeline.enhancer.model) == (30_000, "nvidia/difix_ref")
    for config in (full, lite):
        assert [config.pipeline.refinement.rounds_for(kind).total for kind in ("difix", "compact")] == [3, 0]
    assert full.pipeline.datamanager.dataparser.downscale_factor == 1
    assert lite.pipeline.enhancer.model == "compact"
    assert (instant.max_num_iterations, instant.pipeline.enhancer.model) == (0, "compact")
    assert paper.pipeline.refinement.rounds == 0
    assert not any(vars(paper.pipeline.model.street).values())
    for config in (full, lite, instant, paper):
        assert config.viewer.websocket_host == "127.0.0.1"
        assert not (config.steps_per_eval_batch or config.steps_per_eval_image or config.steps_per_eval_all_images)


def test_registering_the_plugin_imports_nothing_slow_and_tensor_code_needs_no_nerfstudio():
    loaded = "import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    modules = call("python", "-c", f"import nerfstudio.configs.method_configs; {loaded}").stdout.split()
    assert "hgs_nerfstudio" in modules
    assert not {"numba", "diffusers", "transformers", "pycolmap", "lpips"} & set(modules)
    ours = [
        "raster.cpu",
        "raster.cuda",
        "stored.pack",
        "run",
        "street.start",
        "splats.growth",
        "seeding.seed",
        "finetuning.loop",
        "synthetic.capture",
    ]
    imports = ", ".join(f"hgs_nerfstudio.{name}" for name in ours)
    assert "nerfstudio" not in call("python", "-c", f"import {imports}; {loaded}").stdout.split()


def test_a_short_run_fits_its_lane_and_the_others(run):
    for split, least in (("train", 23), ("test", 18)):
        # The first targets look at ground that the recording never saw.
        frames = run.frames(split)[8::12] + run.frames(split)[11::12]
        assert (
            np.mean([psnr(run.render(f.camera, False).rgb, f.load().rgb / 255, f.load().keep) for f in frames]) > least
        )


def test_a_short_run_grows_and_saves_what_it_rendered(street, tmp_path, monkeypatch):
    before = files_below(street)
    config = small_config(40, pipeline__model__sh_degree=3, pipeline__model__sh_degree_interval=20_000)
    config.pipeline.enhancer.model, config.pipeline.model.camera_optimizer.mode = "none", "SO3xR3"
    trainer = prepared(config, street, tmp_path)
    model = trainer.pipeline.model
    first, sky = model.num_points, int((model.ledger["parts"] == Part.SKY).sum())
    trainer.train()
    assert model.num_points > first
    assert (model.ledger["parts"] == Part.SKY).sum() == sky
    assert model.camera_optimizer.pose_adjustment.abs().max() > 0
    assert trainer.optimizers.optimizers["means"].param_groups[0]["lr"] == pytest.approx(
        config.optimizers["means"]["scheduler"].lr_final
    )

    # Bands that the schedule never reached must stay unused after loading.
    before_bands = model.street.render(model.street.recording.scene.train[3].camera).rgb
    model.features_rest.data[:, 3:] = 1
    trainer.save_checkpoint(39)
    monkeypatch.setattr(pipeline, "seed_in_metres", None)
    camera = model.street.recording.scene.train[3].camera
    assert torch.equal(Run(trainer.base_dir).street.render(camera).rgb, before_bands)
    assert files_below(street) == before


def test_hybrid_gs_refines_on_difixs_views_and_keeps_its_weights_out_of_the_checkpoint(street, difix_folder, tmp_path):
    config = small_config(15, "hybrid-gs", pipeline__enhancer__model=difix_folder, pipeline__refinement__max_views=2)
    opened = Run(training.train(config, SceneOptions(street), tmp_path))
    assert pseudo_views(opened.file.parent) == (3, 6)
    assert opened.street.enhancer.kind == "difix"
    assert not any("unet" in key for key in torch.load(opened.file)["pipeline"])


def test_growth_does_not_wait_for_as_many_steps_as_there_are_images(street, tmp_path):
    """Splatfacto's does, and so never grows on a large capture."""
    frames = [frame for frame in read_scene(street).train for _ in range(10)]
    config = small_config(30, pipeline__enhancer__model="none")
    trainer = prepared(config, layouts.write_frames(tmp_path / "scene", frames), tmp_path)
    first = trainer.pipeline.model.num_points
    trainer.train()
    assert trainer.pipeline.model.num_train_data == 120
    assert trainer.pipeline.model.num_points > first


def test_target_photographs_play_no_part(street, street_copy, tmp_path, monkeypatch, capsys):
    for path in (street_copy / "clip_1/images").rglob("*.jpg"):
        layouts.save(path, 255 - images.read_rgb(path))
    shutil.rmtree(street_copy / "clip_2/images")
    for name, data in (("a", street), ("b", street_copy)):
        # Each run seeds for itself, or a leak through seeding would be in both.
        monkeypatch.setenv("HGS_CACHE", str(tmp_path / name / "cache"))
        training.train(small_config(12), SceneOptions(data), tmp_path / name)
        assert "cached" not in capsys.readouterr().err
    assert_same_end(*(tmp_path / name / "hybrid-gs-lite/run" for name in "ab"))


@pytest.mark.parametrize("budget", [1000, 9000, 30_000])
def test_the_budget_bounds_the_start_and_each_part_gets_some(street, tmp_path, budget):
    config = small_config(1)
    config.pipeline.model.max_gaussians = budget
    opened = prepared(config, street, tmp_path).pipeline.model.street
    assert 0.7 * budget < len(opened.parts) <= budget
    assert torch.bincount(opened.parts).min() > 0.05 * budget
    render = opened.render(opened.recording.scene.train[4].camera)
    assert render.depth[-10:].median() < 10


def test_a_full_disk_leaves_the_last_checkpoint_loadable(tmp_path, monkeypatch):
    folder = tmp_path / "nerfstudio_models"
    checkpoints.save_checkpoint(folder, {"step": 1, "lr": [np.float64(0.5)]}, only_latest=True)

    def fill(state, path):
        path.write_bytes(b"half")
        assert files_below(folder) == ["step-000000001.ckpt"]
        raise RuntimeError("PytorchStreamWriter failed writing file")

    monkeypatch.setattr(tensor_files.torch, "save", fill)
    with pytest.raises(HgsError, match="Free some space"):
        checkpoints.save_checkpoint(folder, {"step": 2}, only_latest=True)
    (folder / ".DS_Store").touch()
    assert torch.load(checkpoints.find_checkpoint(folder), weights_only=True) == {"step": 1, "lr": [0.5]}


def test_missing_weights_stop_the_run_before_seeding(street, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    monkeypatch.setattr(pipeline, "seed_in_metres", None)
    with pytest.raises(HgsError, match=r"nvidia/difix_ref.*hf download.*compact and none"):
        prepared(small_config(10, "hybrid-gs"), street, tmp_path)


def test_damaged_newer_and_mismatched_checkpoints_are_refused(trained, street_copy, tmp_path):
    shutil.rmtree(street_copy / "clip_0")
    with pytest.raises(HgsError, match="other cameras"):
        Run(trained, data=street_copy)
    path = checkpoints.find_checkpoint(shutil.copytree(trained.parent, tmp_path / "run"))
    state = torch.load(path)
    state["pipeline"]["_extra_state"]["format_version"] += 1
    torch.save(state, path)
    with pytest.raises(HgsError, match="Upgrade"):
        Run(tmp_path / "run")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(HgsError, match=r"step-\d+\.ckpt.*cut short"):
        Run(tmp_path / "run")


def test_the_image_cache_is_bounded(street):
    config = small_config(1).pipeline.datamanager
    config.data, config.cache_gigabytes = street, 3.5 * 4 * 192 * 108 / 2**30
    manager = config.setup()
    assert sorted(manager.next_train(step)[1]["image_idx"] for step in range(12)) == list(range(12))
    assert len(manager.train_dataset.photo) == 3


@pytest.mark.parametrize("option", ["mixed_precision", "use_grad_scaler"])
def test_half_precision_is_refused(option):
    with pytest.raises(HgsError, match="fp32 alone"):
        small_config(1, **{option: True}).settled(set())
