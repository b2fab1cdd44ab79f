"""Training, saving and resuming: what breaks in a plain splatfacto subclass."""

import shutil

import numpy as np
import pytest
import torch

from hgs_nerfstudio import methods
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.plugin import checkpoints, pipeline
from hgs_nerfstudio.run import Run
from hgs_nerfstudio.runtime import tensor_files
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.splats.start import Part
from tests.support.helpers import call, files_below, psnr, small_config
from tests.support.trainers import assert_same_end, prepared


def test_the_methods_defaults():
    full, lite, paper = (spec.config for spec in methods.ALL)
    assert (full.max_num_iterations, full.pipeline.enhancer.model, full.pipeline.refinement.rounds) == (
        30_000,
        "nvidia/difix_ref",
        3,
    )
    assert full.pipeline.datamanager.dataparser.downscale_factor == 1
    assert lite.pipeline.enhancer.model == "compact"
    assert paper.pipeline.refinement.rounds == 0
    assert not any(vars(paper.pipeline.model.street).values())
    for config in (full, lite, paper):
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
        "survey.survey",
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
    # Splatfacto pauses growth for as many steps as there are images.
    model.num_train_data = 5000
    trainer.train()
    assert model.num_points > first
    assert (model.ledger["parts"] == Part.SKY).sum() == sky
    assert model.camera_optimizer.pose_adjustment.abs().max() > 0
    assert trainer.optimizers.optimizers["means"].param_groups[0]["lr"] == pytest.approx(
        config.optimizers["means"]["scheduler"].lr_final
    )

    # Bands that the schedule never reached must stay unused after loading.
    model.features_rest.data[:, 3:] = 1
    trainer.save_checkpoint(39)
    monkeypatch.setattr(pipeline, "make_seed", None)
    camera = model.frames[3].camera
    assert torch.equal(Run(trainer.base_dir).pipeline.model.render(camera)["rgb"], model.render(camera)["rgb"])
    assert files_below(street) == before


def test_hybrid_gs_refines_on_difixs_views_and_keeps_its_weights_out_of_the_checkpoint(street, difix_folder, tmp_path):
    config = small_config(15, "hybrid-gs", pipeline__enhancer__model=difix_folder, pipeline__refinement__max_views=2)
    opened = Run(training.train(config, SceneOptions(street), tmp_path)).pipeline
    assert (opened.pseudo_views.rounds, len(opened.pseudo_views)) == (3, 6)
    assert opened.enhancer.kind == "difix"
    assert not any("unet" in key for key in opened.state_dict())


def test_target_photographs_play_no_part(street, street_copy, tmp_path):
    for clip in ("clip_1", "clip_2"):
        shutil.rmtree(street_copy / clip / "images")
    runs = [
        training.train(small_config(12), SceneOptions(data), tmp_path / name)
        for name, data in (("a", street), ("b", street_copy))
    ]
    assert_same_end(*(path.parent for path in runs))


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
    monkeypatch.setattr(pipeline, "make_seed", None)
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


def test_a_run_killed_while_seeding_starts_again_but_a_wrong_folder_is_refused(street, tmp_path, capsys):
    config = small_config(1)
    config.load_dir = tmp_path / "street/hybrid-gs-lite/run/nerfstudio_models"
    assert prepared(config, street, tmp_path).pipeline.model.num_points > 0
    assert "Continuing from step 0" in capsys.readouterr().err
    config.load_dir = tmp_path / "elsewhere"
    with pytest.raises(HgsError, match="holds no checkpoint"):
        prepared(config, street, tmp_path)


def test_a_finished_run_is_not_trained_over(street, trained):
    config = Run(trained).config
    with pytest.raises(HgsError, match="already holds a run"):
        config.write()


def test_the_image_cache_is_bounded(street):
    config = small_config(1).pipeline.datamanager
    config.data, config.cache_gigabytes = street, 3.5 * 4 * 192 * 108 / 2**30
    manager = config.setup()
    assert sorted(manager.next_train(step)[1]["image_idx"] for step in range(12)) == list(range(12))
    assert manager.train_dataset.photo.cache_info().currsize == 3
