"""This machine's own card. Tests see it only inside `real_gpu`, so the others run on the CPU on every machine."""

import os
from contextlib import contextmanager

import pytest
import torch

from hgs_nerfstudio.raster.gsplat_build import load_kernels
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.runtime.devices import has_usable_gpu

HAS_CARD = has_usable_gpu()
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not HAS_CARD, reason="needs CUDA"))
# As they were before the tests changed them.
USERS_CACHE, VISIBLE_DEVICES = storage.cache_folder(), os.environ.get("CUDA_VISIBLE_DEVICES", "0")


def hide_card(patch):
    """From this process, and from those that it starts."""
    if HAS_CARD:
        # CUDA reads the variable once, when it starts.
        torch.cuda.init()
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setattr(torch.cuda, "is_available", lambda: False)


@contextmanager
def real_gpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE_DEVICES)
        patch.setattr(torch.cuda, "is_available", lambda: True)
        with pytest.MonkeyPatch.context() as cache:
            # In the tests' own empty cache, every process would build the kernels again.
            cache.setenv("HGS_CACHE", str(USERS_CACHE))
            load_kernels()
        yield
