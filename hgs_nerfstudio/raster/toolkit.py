"""Finding the compilers that gsplat's kernels need."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from hgs_nerfstudio.errors import HgsError

NVCC = "nvcc.exe" if sys.platform == "win32" else "nvcc"
USUAL_HOME = Path("/usr/local/cuda")
ON_THE_CPU = "or set CUDA_VISIBLE_DEVICES= to run on the CPU"


class Toolkit(NamedTuple):
    home: Path
    version: str


def _wheel_folders() -> list[Path]:
    package = importlib.util.find_spec("nvidia")
    return [Path(folder) for folder in (package and package.submodule_search_locations) or ()]


def _homes() -> Iterator[Path]:
    """NVIDIA's wheels come first, since pip has matched them to torch."""
    for folder in _wheel_folders():
        yield from sorted(folder.glob("cu[0-9]*"))
    yield from (Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    # torch would take the toolkit to be beside nvcc even where that is a symbolic link.
    if on_path := shutil.which(NVCC):
        yield Path(on_path).resolve().parents[1]
    yield USUAL_HOME


def _version(home: Path) -> str | None:
    """As its nvcc says when it is run."""
    try:
        said = subprocess.run([home / "bin" / NVCC, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return None
    found = re.search(r"release (\d+\.\d+)", said)
    return found[1] if found else None


def find_toolkit() -> Toolkit:
    """One of torch's own major version, with a C++ compiler to go with it."""
    wanted = torch.version.cuda
    if wanted is None:
        raise HgsError("This torch was built without CUDA. Install one with it: see https://pytorch.org/get-started.")
    found = [Toolkit(home, version) for home in _homes() if (version := _version(home))]
    toolkit = next((each for each in found if each.version.split(".")[0] == wanted.split(".")[0]), None)
    if toolkit is None:
        fault = f"the one in {found[0].home} is {found[0].version}" if found else "there is none"
        raise HgsError(
            f'gsplat\'s GPU kernels need nvcc {wanted}, and {fault}. In the clone, run pip install ".[cuda]"; or '
            f"install CUDA toolkit {wanted} and set CUDA_HOME; {ON_THE_CPU}."
        )
    compiler = os.environ.get("CXX") or ("cl" if sys.platform == "win32" else "g++")
    if shutil.which(compiler.split()[0]) is None:
        raise HgsError(
            f"gsplat's GPU kernels need the C++ compiler {compiler}, which is not on PATH. Install it (on Debian and "
            f"Ubuntu, apt install g++), {ON_THE_CPU}."
        )
    return toolkit
