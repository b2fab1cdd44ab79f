"""OpenMP's threads do not survive a fork: torch would hang waiting for them, and Numba would abort."""

import os
from contextlib import suppress

import numba
import torch

from hgs_nerfstudio.errors import HgsError

_causes: list[str] = []


def _after_fork() -> None:
    torch.set_num_threads(1)
    if torch.cuda._initialized:
        _causes.append("used the GPU")
    # It raises until Numba has started its threads.
    with suppress(ValueError):
        if numba.threading_layer() == "omp":
            _causes.append("rendered")


def check_fork() -> None:
    if _causes:
        raise HgsError(
            f"This process was forked from one that had already {_causes[0]}. Start workers afresh: pass "
            'context="spawn" to AsyncVectorEnv, or vector_kwargs={"context": "spawn"} to make_vec.'
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
