"""The CUDA branch of every command, on a pretend GPU and on a real one. Extend these to new tensor code."""

import json
import re
import shlex
import shutil
from functools import wraps

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hgs_nerfstudio import Edit, Mount, Rig, RigCamera, Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.enhancer.difix import Difix
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.finetuning.loop import pair_loss
from hgs_nerfstudio.imaging import losses
from hgs_nerfstudio.plugin.dataparser import StreetDataParserConfig
from hgs_nerfstudio.plugin.model import HybridModel
from hgs_nerfstudio.raster import cuda
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.seeding.config import SeedConfig
from hgs_nerfstudio.seeding.lidar import Lidar
from hgs_nerfstudio.seeding.seed import reconstruct
from hgs_nerfstudio.sensors.lidar import Lidar as SimulatedLidar
from hgs_nerfstudio.simulation.environment import StreetEnv
from hgs_nerfstudio.splats.memory import Needs, affordable_gaussians
from tests.support import datasets
from tests.support.drive import drive
from tests.support.helpers import files_below, hgs, in_process, psnr, refusal, small_config
from tests.support.pretend_gpu import pretend_gpu
from tests.support.trainers import assert_same_end, prepared, pseudo_views


@pytest.fixture
def gpu():
    with pretend_gpu() as gpu:
        yield gpu


def tiny_config(steps, device="cuda", **options):
    config = small_config(steps, "hybrid-gs", **{"pipeline__enhancer__model": "compact"} | options)
    config.machine.device_type, config.pipeline.refinement.max_views = device, 2
    config.pipeline.model.max_gaussians, config.pipeline.model.num_downscales = 2500, 0
    return config


def tiny_trainer(config, street, folder):
    return prepared(config, street, folder, StreetDataParserConfig(data=street, downscale_factor=2))


def take_steps(trainer, steps):
    trainer.pipeline.train()
    before, after = trainer.callbacks[-2:]
    for step in steps:
        before.run_callback(step)
        trainer.train_iteration(step)
        after.run_callback(step)


MIXES = {
    "arithmetic": lambda there, here: there + here,
    "a product": lambda there, here: here @ there,
    "joining": lambda there, here: torch.cat([there, here]),
    "a factory with no device": lambda there, _: there * torch.ones(3),
    "indexing the host's tensor": lambda there, here: here[there.long()],
    "NumPy": lambda there, _: there.numpy(),
    "a module left behind": lambda there, _: torch.nn.Linear(3, 1)(there),
}


@pytest.mark.parametrize("mix", MIXES)
def test_the_pretend_gpu_fails_on_a_mix_of_devices(gpu, mix):
    with pytest.raises((RuntimeError, TypeError), match=r"same device|NumPy"):
        MIXES[mix](torch.zeros(3, device="cuda") + torch.tensor(1), torch.ones(3))


@pytest.mark.parametrize("planted", ["plugin.model.upload", "raster.cuda.floats", "street.exposure.floats"])
def test_the_pretend_gpu_catches_a_mix_planted_in_a_step(gpu, street, tmp_path, monkeypatch, planted):
    trainer = tiny_trainer(tiny_config(1), street, tmp_path)
    monkeypatch.setattr(f"hgs_nerfstudio.{planted}", lambda values, _: torch.as_tensor(values).float())
    with pytest.raises(RuntimeError, match="same device"):
        take_steps(trainer, [0])


def test_the_pretend_gpu_convolves_in_tf32(gpu):
    planes, box = torch.full((3, 1, 40, 50), 0.8), torch.full((1, 1, 3, 3), 1 / 9)
    assert (F.conv2d(planes.cuda(), box.cuda()).cpu() - F.conv2d(planes, box)).abs().max() > 1e-4


def test_ssim_escapes_the_gpus_tf32(card):
    generator = torch.Generator().manual_seed(0)
    image, truth = (0.8 + 0.01 * torch.rand(40, 50, 3, generator=generator) for _ in range(2))
    results = []
    with card():
        for device in ("cpu", "cuda"):
            leaf = image.to(device, copy=True).requires_grad_()
            values = losses.ssim_map(leaf, truth.to(device))
            values.sum().backward()
            results.append((values.detach().cpu(), leaf.grad.cpu()))
    torch.testing.assert_close(*results, atol=2e-2, rtol=0)
    assert (results[0][0] - results[1][0]).abs().max() < 2e-3


def test_seeding_on_the_pretend_gpu_is_the_cpus(street, tmp_path, monkeypatch):
    frames, config = read_scene(street, downscale_factor=2).train[:6], SeedConfig(max_features=800)
    expected = reconstruct(frames, config, torch.device("cpu"))
    monkeypatch.setenv("HGS_CACHE", str(tmp_path))
    with pretend_gpu():
        found = reconstruct(frames, config, torch.device("cuda"))
        assert not found.cloud.points.is_cuda
    # The CPU's kernels round otherwise, which tips a few ties.
    is_same = torch.isclose(found.inverse_depths[3], expected.inverse_depths[3], 1e-3, 1e-5, equal_nan=True)
    assert is_same.float().mean() > 0.997


def test_lidar_on_the_gpu_is_the_cpus(card, tmp_path, monkeypatch):
    scene, config = read_scene(datasets.kitti_raw(tmp_path, drive(4, 48, 28))), SeedConfig(points="lidar")
    expected = reconstruct(scene.train, config, torch.device("cpu"), Lidar.of(scene))
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    with card():
        found = reconstruct(scene.train, config, torch.device("cuda"), Lidar.of(scene))
        assert not found.returns.is_cuda
    torch.testing.assert_close(found.cloud.points, expected.cloud.points)


def test_steps_on_the_gpu_move_the_gaussians_as_the_cpus_do(card, street, tmp_path, monkeypatch):
    def moves(device):
        trainer = tiny_trainer(
            tiny_config(1000, device, pipeline__model__sh_degree_interval=30), street, tmp_path / device
        )
        parameters = trainer.pipeline.model.gauss_params
        # A ball's rotation has no gradient but rounding, which Adam would blow up into steps.
        is_object, draw = trainer.pipeline.model.street.parts[:, None] == 0, torch.Generator().manual_seed(0)
        for name in ("scales", "quats"):
            parameters[name].data += 0.3 * is_object * torch.randn(parameters[name].shape, generator=draw).to(device)
        start = {name: values.detach().cpu().clone() for name, values in parameters.items()}
        in_view = []
        for step in range(8):
            take_steps(trainer, [step])
            in_view.append(len(trainer.pipeline.model._raster.visible))
        return {name: parameters[name].detach().cpu() - start[name] for name in start}, in_view

    (expected, in_view_on_cpu), evaluated, colours = moves("cpu"), [], cuda._colours
    monkeypatch.setattr(
        cuda, "_colours", lambda shown, *more: evaluated.append(len(shown.means)) or colours(shown, *more)
    )
    with card():
        found, _ = moves("cuda")
    for name, move in expected.items():
        assert (found[name] - move).abs().mean() < 0.02 * move.abs().mean(), name
    assert evaluated == pytest.approx(in_view_on_cpu, rel=0.01)
    assert max(evaluated) < len(expected["means"])


@pytest.mark.parametrize("camera_optimizer", ["off", "SO3xR3"])
def test_a_step_on_the_pretend_gpu_waits_for_it_at_most_three_times(
    gpu, street, tmp_path, camera_optimizer, monkeypatch
):
    monkeypatch.setattr("hgs_nerfstudio.splats.priors.SETTLING_STEPS", 2)
    config = tiny_config(
        1000,
        pipeline__refinement__rounds=1,
        pipeline__refinement__start=0,
        pipeline__refinement__share=0.5,
        pipeline__model__warmup_length=20_000,
    )
    config.pipeline.model.camera_optimizer.mode = camera_optimizer
    trainer = tiny_trainer(config, street, tmp_path)
    take_steps(trainer, [0])
    for step in range(1, 10):
        gpu.waits.clear()
        take_steps(trainer, [step])
        assert 1 <= gpu.waits.total() <= (1 if camera_optimizer == "off" else 3), gpu.waits


def test_training_with_difix_on_the_gpu_refines_resumes_and_renders(
    card, street, difix_folder, tmp_path, monkeypatch, capsys
):
    config = tiny_config(
        12, pipeline__enhancer__model=difix_folder, steps_per_save=8, save_only_latest_checkpoint=False
    )
    config.pipeline.enhancer.precision = "fp32"
    places, enhance, after_step = [], Difix.enhance, HybridModel.step_post_backward

    def noting(label, method, enhancer_of):
        @wraps(method)
        def noted(self, *args, **kwargs):
            places.append((label, enhancer_of(self).prompt.is_cuda))
            return method(self, *args, **kwargs)

        return noted

    with card(), monkeypatch.context() as patch:
        patch.setattr(Difix, "enhance", noting("work", enhance, lambda difix: difix))
        patch.setattr(
            HybridModel, "step_post_backward", noting("step", after_step, lambda model: model.street.enhancer)
        )
        folder = training.train(config, SceneOptions(street, downscale_factor=2), tmp_path / "runs").parent
        assert f"Device: {torch.cuda.get_device_name()}" in capsys.readouterr().err
        assert places[0] == ("work", True)
        assert set(places) == {("work", True), ("step", False)}
        assert pseudo_views(folder) == (3, 6)
        on_card = "--machine.device-type", "cuda"
        in_process("ns-train", "hybrid-gs", "--load-dir", folder, "--load-step", 8, "--timestamp", "again", *on_card)
        if card is pretend_gpu:
            # gsplat's own kernels sum gradients in whatever order their threads finish.
            assert_same_end(folder, folder.with_name("again"))

        source = "--load-config", folder
        hgs("pack", *source, "--output", tmp_path / "a.hgs")
        hgs("export", *source, "--output", tmp_path / "a.ply")
        hgs("render", "--load-config", tmp_path / "a.hgs", "--split", "train", "--depth", "--output", tmp_path / "out")
        hgs("report", *source, "--lpips", "none", "--every", 12, "--output", tmp_path / "a.html")
        run = Run(folder, enhancer="compact")
        assert run.street.gaussians.means.is_cuda
        found = run.render(run.frames()[5].camera)
        resumed = Run(folder.with_name("again")).render(run.frames()[5].camera, enhance=False)
    assert np.abs(resumed.rgb_raw - found.rgb_raw).mean() < 1 / 255
    assert len(files_below(tmp_path / "out")) == 24
    assert (
        json.loads((tmp_path / "a.json").read_text())["runs"][0]["summary"]["splat"]["training views"]["full"]["psnr"]
        > 15
    )
    expected = Run(folder, enhancer="compact").render(run.frames()[5].camera)
    assert psnr(found.rgb_raw, expected.rgb_raw) > 55
    assert psnr(found.rgb, expected.rgb) > 45
    np.testing.assert_allclose(np.median(found.depth), np.median(expected.depth), rtol=1e-3)


def test_actors_on_the_gpu_train_resume_and_render_as_the_cpus(card, tmp_path):
    data = datasets.kitti_raw(tmp_path / "drive", drive())
    options = {"pipeline__model__street__traffic": True, "pipeline__enhancer__model": "none"}
    config = tiny_config(12, steps_per_save=8, save_only_latest_checkpoint=False, **options)
    with card():
        folder = training.train(config, SceneOptions(data, train=("image_02",)), tmp_path / "runs").parent
        on_card = "--machine.device-type", "cuda"
        in_process("ns-train", "hybrid-gs", "--load-dir", folder, "--load-step", 8, "--timestamp", "again", *on_card)
        run = Run(folder.with_name("again")).with_scenario([Edit(1, copy=True, lateral=-3)])
        assert run.street.actors[0].gaussians.means.is_cuda
        found = run.render(run.frames("train")[5])
    expected = Run(folder).with_scenario([Edit(1, copy=True, lateral=-3)]).render(run.frames("train")[5])
    assert len(found.labels) == len(expected.labels) > 1
    assert (found.instances == expected.instances).mean() > 0.995
    assert psnr(found.rgb, expected.rgb) > 40


def test_sensors_and_the_environment_on_the_gpu_observe_as_the_cpus(card, busy):
    eye = RigCamera(Mount(height=-0.8), (24, 16), "fisheye", fov=150)
    rig = Rig({"eye": eye}, {"roof": SimulatedLidar(beams=2, lowest=-11, highest=-10, columns=3)})

    def stepped():
        env = StreetEnv(busy.file.parents[1], rig)
        env.reset()
        observation, *_, info = env.step(np.zeros(2))
        return observation, info["confidence"]

    with card():
        found, confidence = stepped()
    expected, usual_confidence = stepped()
    assert psnr(found["eye"]["rgb"] / 255, expected["eye"]["rgb"] / 255 + 1e-4) > 40
    assert (found["eye"]["classes"] == expected["eye"]["classes"]).mean() > 0.98
    np.testing.assert_allclose(found["roof"]["ranges"], expected["roof"]["ranges"], atol=0.05)
    assert confidence == pytest.approx(usual_confidence, abs=0.01)


@pytest.mark.usefixtures("fresh_accelerator")
@pytest.mark.parametrize("model", ["compact", "difix"])
def test_fine_tuning_on_the_gpu_continues(card, pairs, difix_folder, tmp_path, monkeypatch, capsys, model):
    devices = []

    def noted(image, *more):
        if image.requires_grad:
            devices.append(image.device.type)
        return pair_loss(image, *more)

    monkeypatch.setattr("hgs_nerfstudio.finetuning.loop.pair_loss", noted)
    words = "finetune", "--pairs", pairs, "--output", tmp_path, "--model", difix_folder if model == "difix" else model
    words += "--crop", 40, "--size", 36, 64, "--validation-pairs", 1
    if card is pretend_gpu:
        words += "--precision", "fp32", "--no-gradient-checkpointing"
    with card():
        for steps in (1, 2):
            hgs(*words, "--steps", steps)
    assert "Continuing from step 1 of 2" in capsys.readouterr().err
    assert devices == ["cuda"] * 2


def test_check_tries_the_gpu(card, street, tmp_path, monkeypatch, capsys):
    words = "check", street, "--downscale-factor", 2, "--output", tmp_path / "top.png"
    with card():
        hgs(*words)
        name, total = re.escape(torch.cuda.get_device_name()), torch.cuda.mem_get_info()[1] / 2**30
        ready = rf"Device: {name}, with [\d.]+ of {total:.1f} GB free\nRasteriser: ready\n"
        assert re.match(ready, capsys.readouterr().out)
        monkeypatch.setattr(cuda, "_view_matrix", lambda pose: torch.zeros(1, 4, 4, device=pose.device))
        assert "Rasteriser: It draws a test picture wrongly" in refusal(*words)


def test_the_budget_follows_the_pretend_gpus_free_memory(gpu, street, tmp_path, capsys):
    config = tiny_config(1)
    config.pipeline.model.max_gaussians, gpu.free_bytes = 6_000_000, 2**30
    model = tiny_trainer(config, street, tmp_path / "a").pipeline.model
    assert 200_000 < model.strategy.budget < model.budget < 400_000
    assert f"room for {model.budget:,} Gaussians" in capsys.readouterr().err
    gpu.free_bytes = 2**25
    with pytest.raises(HgsError, match="too little free memory"):
        tiny_trainer(config, street, tmp_path / "b")
    assert not (tmp_path / "b").exists()
    # An 8 GB card at 1080p keeps room for an enhancer that takes most of it.
    count = affordable_gaussians(7 * 2**30, Needs(3, 1920 * 1080, enhancer_bytes=5 * 2**30))
    assert count > 1_000_000
    assert 3 * 59 * 4 * count + 5 * 2**30 < 7 * 2**30


def test_running_out_on_the_pretend_gpu_gives_a_command_that_continues(gpu, street, tmp_path, monkeypatch):
    trainer, visible = tiny_trainer(tiny_config(6, steps_per_save=2), street, tmp_path), cuda._visible
    too_many = trainer.pipeline.model.num_points - 100

    def cramped(gaussians, *more):
        if len(gaussians.means) > too_many and trainer.step > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return visible(gaussians, *more)

    monkeypatch.setattr(cuda, "_visible", cramped)
    message = refusal(program=trainer.train)
    command = re.fullmatch(r"Error: The GPU ran out of memory.*Gaussians: (ns-train .*)", message)[1]
    in_process(*shlex.split(command), "--machine.device-type", "cuda")
    run = Run(trainer.base_dir)
    assert run.file.name == "step-000000005.ckpt"
    assert len(run.street.parts) <= int(command.split()[-1]) < too_many
    objects, road, sky, invented_road = torch.bincount(run.street.parts.cpu())[:4]
    assert min(objects, road + invented_road, sky) > 200


def test_an_enhancer_too_large_for_the_pretend_gpu_is_found_before_seeding(
    gpu, street, difix_folder, tmp_path, monkeypatch
):
    def too_large(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Difix, "forward", too_large)
    monkeypatch.setattr("hgs_nerfstudio.plugin.pipeline.seed_in_metres", None)
    with pytest.raises(HgsError, match=r"does not fit on this GPU at 96×54.*compact"):
        tiny_trainer(tiny_config(1, pipeline__enhancer__model=difix_folder), street, tmp_path)


def test_export_on_the_pretend_gpu_needs_no_kernels(gpu, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda, "load_kernels", None)
    hgs("export", "--load-config", shutil.copytree(trained.parent, tmp_path / "run"), "--output", tmp_path / "a.ply")
    assert (tmp_path / "a.ply").stat().st_size > 10**6
