import shutil
import socket
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hgs_nerfstudio import Run
from hgs_nerfstudio.enhancer.weights import SHIPPED, read_enhancer
from hgs_nerfstudio.finetuning import loop
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.finetuning.pairs import PairList
from hgs_nerfstudio.imaging.perceptual import Perceptual
from tests.support.helpers import call, command, hgs, refusal

CPU = torch.device("cpu")
QUICK = "--lpips-weight", 0, "--validation-pairs", 2


pytestmark = pytest.mark.usefixtures("fresh_accelerator")


def weights(folder):
    return load_file(folder / "weights.safetensors")


def log_of(folder):
    return EventAccumulator(str(folder / "training")).Reload()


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
    hgs(*arguments, "--output", tmp_path / "broken")
    assert "Continuing from step 4 of 6" in capsys.readouterr().err
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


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


def test_an_enhancer_is_not_trained_over(pairs, tmp_path):
    assert "--overwrite" in refusal("finetune", "--pairs", pairs, "--output", shutil.copytree(SHIPPED, tmp_path / "a"))
