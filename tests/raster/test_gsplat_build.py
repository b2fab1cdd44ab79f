"""Finding a toolkit and building once, with scripts in place of the compilers. docs/gpu.md has the real build."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.raster import gsplat_build, toolkit


def write_program(path, output=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{output}'")
    path.chmod(0o755)
    return path


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """With g++ and nothing of CUDA, in an environment that is not activated."""
    for name in ("CUDA_HOME", "CUDA_PATH", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(write_program(tmp_path / "bin/g++").parent))
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    monkeypatch.setattr(toolkit, "_wheel_folders", lambda: [tmp_path / "nvidia"])
    monkeypatch.setattr(toolkit, "USUAL_HOME", tmp_path / "nowhere")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", None)
    return tmp_path


def test_wheels_serve_and_so_does_a_linked_system_toolkit_of_torchs_release(machine):
    with pytest.raises(HgsError, match=r"there is none.*\[cuda\]"):
        toolkit.find_toolkit()
    (machine / "bin/nvcc").symlink_to(write_program(machine / "system/bin/nvcc", "release 12.4, V12.4.99"))
    with pytest.raises(HgsError, match=r"need nvcc 13\.0.*is 12\.4"):
        toolkit.find_toolkit()
    write_program(machine / "system/bin/nvcc", "release 13.1, V13.1.80")
    assert toolkit.find_toolkit() == (machine / "system", "13.1")
    write_program(machine / "nvidia/cu13/bin/nvcc", "release 13.0, V13.0.88")
    assert toolkit.find_toolkit() == (machine / "nvidia/cu13", "13.0")
    (machine / "bin/g++").unlink()
    with pytest.raises(HgsError, match=r"apt install g\+\+"):
        toolkit.find_toolkit()


def test_two_first_uses_build_once_and_a_failed_build_continues(machine, monkeypatch, capsys):
    write_program(machine / "nvidia/cu13/bin/nvcc", "release 13.0")
    folder, builds = gsplat_build.build_folder(), []

    def build(name, sources, build_directory, **_):
        builds.append((shutil.which("ninja"), shutil.which("nvcc"), (folder / "lock").exists()))
        assert {"ext.cpp", "isect_tiles.cu"} <= {Path(source).name for source in sources}
        if len(builds) == 1:
            (folder / "lock").touch()
            raise RuntimeError("Error building extension\nisect_tiles.cu(12): fatal error: no space left")
        time.sleep(0.3)

    monkeypatch.setattr(cpp_extension, "load", build)
    with pytest.raises(HgsError, match=r"no space left.*build\.log"):
        gsplat_build._build_once(folder)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(gsplat_build._build_once, [folder] * 2))
    assert [(bool(ninja), nvcc, is_locked) for ninja, nvcc, is_locked in builds] == [
        (True, str(machine / "nvidia/cu13/bin/nvcc"), False)
    ] * 2
    assert "minutes" in capsys.readouterr().err
    assert os.environ["PATH"] == str(machine / "bin")
