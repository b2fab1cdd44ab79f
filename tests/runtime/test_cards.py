"""A card that torch cannot use, with scripts in place of NVIDIA's tool."""

import pytest
import torch

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.runtime import cards
from hgs_nerfstudio.runtime.devices import describe_device, has_usable_gpu
from tests.support.helpers import small_config
from tests.support.pretend_gpu import pretend_gpu

CPU = torch.device("cpu")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """With no card, until a test gives it one."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path / "bus")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    return tmp_path


@pytest.mark.parametrize(
    ("driver", "cuda", "words"),
    [
        ("535.183.01", "13.0", "driver 535.183.01, and this torch needs 580"),
        ("581.29", None, "built without CUDA"),
        ("581.29", "13.0", "cannot open the NVIDIA GeForce RTX 3070"),
    ],
)
def test_the_cpu_is_named_with_the_reason(machine, monkeypatch, driver, cuda, words):
    assert "NOT" not in describe_device(CPU)
    (machine / "nvidia-smi").write_text(f"#!/bin/sh\necho 'NVIDIA GeForce RTX 3070, {driver}'")
    (machine / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    assert "NOT THE GPU" in describe_device(CPU)
    assert words in describe_device(CPU)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "NOT" not in describe_device(CPU)


def test_a_card_with_no_driver(machine):
    (machine / "bus/0000:01:00.0").mkdir(parents=True)
    for name, content in (("vendor", "0x10de\n"), ("class", "0x030200\n")):
        (machine / "bus/0000:01:00.0" / name).write_text(content)
    assert "no driver answers" in describe_device(CPU)


def test_a_pretend_card_that_is_too_old_gives_way_to_the_cpu_unless_it_is_asked_for():
    config = small_config(1)
    config.machine.device_type = "cuda"
    with pretend_gpu(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))
        assert not has_usable_gpu()
        assert config.settled(set()).machine.device_type == "cpu"
        with pytest.raises(HgsError, match=r"capability 6\.1, and this torch needs 7\.5"):
            config.settled({"machine.device-type"})
