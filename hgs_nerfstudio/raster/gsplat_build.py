"""Building gsplat's CUDA kernels once, into our cache, and handing them to gsplat.

Its own first-use build needs nvcc and ninja on PATH, even to load a finished one, and two at once break each other.
"""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ExtensionFileLoader
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import ninja
import psutil
import torch
from filelock import FileLock, Timeout

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.raster.toolkit import Toolkit, find_toolkit
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.console import say

NAME = "gsplat_cuda"
LIBRARY = NAME + (".pyd" if sys.platform == "win32" else ".so")
# gsplat takes its kernels from this module if there is one.
PREBUILT = "gsplat.csrc"
# Written last, since a killed linker leaves half a library.
FINISHED = "finished"
# What one architecture costs: minutes of one core in all, and bytes of memory for each compiler that runs.
CORE_MINUTES, JOB_MEMORY = 30, 3 * 2**30


def architectures() -> str:
    """As TORCH_CUDA_ARCH_LIST spells them: that variable's, or else those of the visible cards."""
    capabilities = {torch.cuda.get_device_capability(index) for index in range(torch.cuda.device_count())}
    found = os.environ.get("TORCH_CUDA_ARCH_LIST") or " ".join(f"{a}.{b}" for a, b in sorted(capabilities))
    if not found:
        raise HgsError("No GPU is visible, so name the one to build for: for an H100, TORCH_CUDA_ARCH_LIST=9.0.")
    return found


def build_folder() -> Path:
    key = storage.digest(version("gsplat"), torch.__version__, sysconfig.get_config_var("EXT_SUFFIX"), architectures())
    return storage.cache_folder() / "kernels" / key


def _jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(os.environ.get("MAX_JOBS") or max(1, min(cores, psutil.virtual_memory().available // JOB_MEMORY)))


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _link_flags(toolkit: Toolkit, folder: Path) -> list[str]:
    """NVIDIA's wheel has libcudart.so.13, but not the plain name that the linker looks for."""
    versioned = sorted((toolkit.home / "lib").glob("libcudart.so.*"))
    if not versioned:
        return []
    (folder / "libcudart.so").unlink(missing_ok=True)
    (folder / "libcudart.so").symlink_to(versioned[0])
    return ["-L."]


def _compile(folder: Path) -> None:
    from torch.utils import cpp_extension

    toolkit, jobs, wanted = find_toolkit(), _jobs(), architectures()
    spec = importlib.util.find_spec("gsplat")
    assert spec is not None and spec.origin is not None
    sources = Path(spec.origin).parent / "cuda/csrc"
    minutes = max(2, round(CORE_MINUTES * len(wanted.replace(";", " ").split()) / jobs))
    say(
        f"Building gsplat's GPU kernels, once, with nvcc {toolkit.version}. With {jobs} at a time, its files take "
        f"about {minutes} minutes."
    )
    # A killed build leaves torch's own lock behind. Its finished files are kept.
    (folder / "lock").unlink(missing_ok=True)
    cpp_extension.CUDA_HOME = str(toolkit.home)
    path = os.pathsep.join([ninja.BIN_DIR, str(toolkit.home / "bin"), os.environ.get("PATH", "")])
    try:
        with _environment(PATH=path, MAX_JOBS=str(jobs), TORCH_CUDA_ARCH_LIST=wanted):
            cpp_extension.load(
                NAME,
                [str(file) for pattern in ("*.cu", "*.cpp") for file in sorted(sources.glob(pattern))],
                extra_cflags=["-O3"],
                extra_cuda_cflags=["-O3", "--use_fast_math"],
                extra_ldflags=_link_flags(toolkit, folder),
                extra_include_paths=[str(sources), str(sources / "third_party/glm")],
                build_directory=str(folder),
            )
    except (RuntimeError, ImportError, ValueError) as error:
        storage.write_text(folder / "build.log", str(error))
        cause = next((line for line in str(error).splitlines() if "error" in line.lower()[20:]), str(error))[:300]
        raise HgsError(
            f"gsplat's GPU kernels did not build ({cause}). The whole log is {folder / 'build.log'}."
        ) from error
    (folder / FINISHED).touch()


def _build_once(folder: Path) -> None:
    with storage.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            say("Waiting for another process, which is building gsplat's GPU kernels.")
            lock.acquire()
        try:
            if not (folder / FINISHED).exists():
                _compile(folder)
        finally:
            lock.release()


def _imported(library: Path) -> ModuleType:
    loader = ExtensionFileLoader(NAME, str(library))
    spec = importlib.util.spec_from_loader(NAME, loader)
    assert spec is not None
    try:
        module = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
    except ImportError as error:
        raise HgsError(
            f"gsplat's GPU kernels do not load ({error}). Delete {library.parent} to build them again."
        ) from error
    return module


def load_kernels() -> None:
    """Make gsplat ready to run on the GPU, building its kernels if they have not been. Only that needs a compiler."""
    if PREBUILT in sys.modules or importlib.util.find_spec(PREBUILT) is not None:
        return
    folder = build_folder()
    if not (folder / FINISHED).exists():
        _build_once(folder)
    sys.modules[PREBUILT] = _imported(folder / LIBRARY)
