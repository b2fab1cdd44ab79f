import json
import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from helpers import ROOT, SMALL_STREET, call, command, hgs, psnr, refusal
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hgs_nerfstudio import Run, images, recipes
from hgs_nerfstudio.enhancer.compact import Compact
from hgs_nerfstudio.enhancer.interface import View
from hgs_nerfstudio.enhancer.store import SHIPPED, read_enhancer
from hgs_nerfstudio.enhancer.warping import warp_views
from hgs_nerfstudio.evaluation.perceptual import Perceptual
from hgs_nerfstudio.finetuning import loop
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.finetuning.pairs import PairList
from hgs_nerfstudio.finetuning.samples import draw_sample
from hgs_nerfstudio.street.capture import build_street

CPU = torch.device("cpu")
QUICK = "--lpips-weight", 0, "--validation-pairs", 2


@pytest.fixture(autouse=True)
def fresh_accelerator():
    """accelerate allows one precision a process."""
    AcceleratorState._reset_state(reset_partial_state=True)


def weights(folder):
    return load_file(folder / "weights.safetensors")


def log_of(folder):
    return EventAccumulator(str(folder / "training")).Reload()


def test_warping_through_true_depth_reproduces_the_true_view(run):
    def view(camera):
        rgb, depth, _ = build_street(SMALL_STREET).render(camera)
        return View(torch.from_numpy(rgb), camera, torch.from_numpy(np.where(depth > 0, depth, 1e4)))

    target, source = view(run.frames()[4].camera), view(run.frames("train")[3].camera)
    (warped,) = warp_views(target, [source])
    is_shared = ((warped.is_seen > 0) & (warped.mismatch.abs() < 0.05))[0].numpy()
    assert is_shared.mean() > 0.5
    assert psnr(warped.colours.permute(1, 2, 0), target.rgb.numpy(), is_shared) > 24


def test_the_compact_network_starts_as_the_identity(pairs):
    source = PairList(pairs)
    pair = source.load(source.train[0], True, CPU)
    assert len(pair.references) == 5
    assert torch.equal(Compact().enhance(pair.render, pair.references), pair.render.rgb)


def test_the_shipped_weights_are_small_and_help_on_a_street_they_never_saw(run):
    assert (SHIPPED / "weights.safetensors").stat().st_size < 10e6
    vgg, gains = Perceptual("vgg"), []
    for frame in run.frames()[::6]:
        rendering, truth = run.render(frame.camera), images.to_tensor(frame.load().rgb)
        gains.append(vgg(torch.from_numpy(rendering.rgb_raw), truth) - vgg(torch.from_numpy(rendering.rgb), truth))
    assert np.mean(gains) > 0.01


def test_masked_pixels_give_no_gradient(pairs):
    source, config, vgg = PairList(pairs), FinetuneConfig(), Perceptual("vgg")
    pair = source.load(source.train[0], False, CPU)
    hidden, image = pair.keep[..., 0] == 0, pair.render.rgb.requires_grad_()
    assert hidden.any()
    for masked in (True, False):
        (gradient,) = torch.autograd.grad(loop.pair_loss(image, pair, replace(config, masked=masked), vgg), image)
        assert gradient[hidden].any() != masked


@pytest.mark.parametrize("mode", [("--precision", "bf16"), ("--lora-rank", 2, "--precision", "fp32")])
def test_difixs_validation_loss_falls_and_the_result_loads(pairs, difix_folder, trained, tmp_path, mode):
    output = tmp_path / "tuned"
    hgs(
        "finetune",
        "--pairs",
        pairs,
        "--output",
        output,
        "--model",
        difix_folder,
        "--steps",
        12,
        "--learning-rate",
        2e-3,
        "--size",
        36,
        64,
        *QUICK,
        *mode,
    )
    before, after = (event.value for event in log_of(output).Scalars("validation/loss"))
    assert after < 0.95 * before
    assert len(log_of(output).Tags()["images"]) == 2
    start, tuned = read_enhancer(str(difix_folder)).state_dict(), weights(output)
    assert {key: value.dtype for key, value in tuned.items()} == dict.fromkeys(start, torch.float32)
    changed = {".".join(key.split(".")[:2]) for key in start if not torch.equal(start[key], tuned[key])}
    assert {"unet.mid_block", "vae.decoder", "skips.0"} <= changed
    assert "vae.encoder" not in changed
    assert torch.equal(start["unet.conv_in.bias"], tuned["unet.conv_in.bias"]) == ("--lora-rank" in mode)
    tuned_run = Run(trained, enhancer=str(output))
    assert tuned_run.render(tuned_run.frames()[0].camera).rgb.shape == (108, 192, 3)


def test_an_interrupted_run_ends_as_an_unbroken_one(pairs, tmp_path, monkeypatch, capsys):
    arguments = (
        "finetune",
        "--recipe",
        "compact",
        "--pairs",
        pairs,
        "--steps",
        6,
        "--optimizer",
        "adamw",
        "--save-every",
        2,
        "--crop",
        48,
        *QUICK,
    )
    hgs(*arguments, "--output", tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        rate = loop._learning_rate
        patch.setattr(loop, "_learning_rate", lambda config, step: rate(config, step) / (step != 5))
        hgs(*arguments, "--output", tmp_path / "broken")
    assert "no enhancer.json" in refusal(
        "enhance", "--input", pairs / "street/image", "--output", tmp_path / "out", "--model", tmp_path / "broken"
    )
    assert "other learning_rate" in refusal(*arguments, "--output", tmp_path / "broken", "--learning-rate", 1)
    # The first release's state names no optimiser, which means the default.
    state = torch.load(tmp_path / "broken/training/state.pt")
    del state["recipe"]["optimizer"]
    torch.save(state, tmp_path / "broken/training/state.pt")
    hgs(*arguments, "--output", tmp_path / "broken")
    assert "Continuing from step 4 of 6" in capsys.readouterr().err
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_a_run_continues_though_the_shipped_network_has_changed_shape(pairs, tmp_path, monkeypatch):
    arguments = "finetune", "--model", "compact", "--pairs", pairs, "--output", tmp_path, "--crop", 32, *QUICK
    with monkeypatch.context() as patch:
        patch.setattr("hgs_nerfstudio.enhancer.store.SHIPPED", ROOT / "tests/samples/format-1/enhancer")
        hgs(*arguments, "--steps", 1)
    hgs(*arguments, "--steps", 2)
    assert read_enhancer(str(tmp_path)).settings["widths"] == [4, 4, 4]


def test_two_processes_learn_what_one_does_with_twice_the_batch(pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    arguments = (
        "finetune",
        "--model",
        "compact",
        "--pairs",
        pairs,
        "--steps",
        3,
        "--crop",
        48,
        "--precision",
        "fp32",
        *QUICK,
    )
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port, "--no-python"
    call("torchrun", *launcher, *command("hgs", *arguments, "--output", tmp_path / "two"))
    call("hgs", *arguments, "--batch-size", 2, "--output", tmp_path / "one")
    start, one, two = (
        torch.cat([x.flatten() for x in weights(f).values()]) for f in (SHIPPED, tmp_path / "one", tmp_path / "two")
    )
    assert (one - two).norm() < 0.02 * (one - start).norm()


def test_lists_mix_by_weight_and_difixs_own_format_is_read(pairs, tmp_path):
    images.write_image(tmp_path / "a.png", np.zeros((40, 40, 3), np.uint8))
    entry = {"image": "a.png", "target_image": "a.png", "ref_image": "a.png", "prompt": "remove degradation"}
    (tmp_path / "list.json").write_text(json.dumps({"train": {"0": entry}, "test": {}}))
    lists, network = [PairList(pairs), PairList(tmp_path / "list.json")], Compact()
    drawn = [
        len(draw_sample(lists, [1, 3], number, network, FinetuneConfig(), CPU).truth) == 40 for number in range(200)
    ]
    assert np.mean(drawn) == pytest.approx(0.75, abs=0.08)
    assert len(lists[1].load(entry, False, CPU).references) == 1


def test_contrast_stretches_the_render_the_references_and_the_truth_alike(pairs):
    plain, harsh = (
        draw_sample([PairList(pairs)], [1], 3, Compact(), FinetuneConfig(max_contrast=most), CPU) for most in (1, 2)
    )
    before, after = (
        torch.stack([p.truth, p.render.rgb, *(x for view in p.references for x in (view.rgb, view.render))]).numpy()
        for p in (plain, harsh)
    )
    unclipped = (after > 0) & (after < 1)
    slope, offset = np.polyfit(before[unclipped].astype(float), after[unclipped], 1)
    assert 1.01 < slope <= 2
    np.testing.assert_allclose(after, (slope * before + offset).clip(0, 1), atol=1e-4)


def test_an_enhancer_is_not_trained_over(pairs, tmp_path):
    assert "holds an enhancer already" in refusal(
        "finetune", "--pairs", pairs, "--output", shutil.copytree(SHIPPED, tmp_path / "a")
    )


def test_every_recipe_loads_and_the_papers_is_the_default():
    from hgs_nerfstudio import Offset, training

    for path in (ROOT / "configs").rglob("*.yaml"):
        recipe = recipes.read_recipe(path.stem, path.parent.name)
        if path.parent.name == "ablations":
            training.method_config(recipe.pop("method", "hybrid-gs"), recipe)
        else:
            config = {"finetune": FinetuneConfig, "rigs": Offset}[path.parent.name]()
            recipes.apply_options(config, recipe, path.name)
            assert (config == FinetuneConfig()) == (path.stem in ("paper", "table1-masked-loss"))
    assert (FinetuneConfig.steps, FinetuneConfig.learning_rate, FinetuneConfig.size) == (40_000, 2e-5, (720, 1280))
