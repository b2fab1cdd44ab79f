"""OpenMP's threads do not survive a fork: torch and Numba would hang waiting for them, or abort."""

import os
from contextlib import suppress
from dataclasses import dataclass

import numba
import torch

from hgs_nerfstudio.errors import HgsError


@dataclass
class _Inheritance:
    is_forked: bool = False
    fault: str = ""
    """What the parent had done that no child can go on from."""


_inherited = _Inheritance()


def _after_fork() -> None:
    _inherited.is_forked = True
    if torch.cuda._initialized:
        _inherited.fault = "used the GPU"
    # It raises until Numba has started its threads.
    with suppress(ValueError):
        if numba.threading_layer() == "omp":
            _inherited.fault = "rendered"


def prepare_if_forked() -> None:
    """A forked process keeps to one thread, which waits for no other."""
    if _inherited.fault:
        raise HgsError(
            f"This process was forked from one that had already {_inherited.fault}. Start workers afresh: pass "
            'context="spawn" to AsyncVectorEnv, or vector_kwargs={"context": "spawn"} to make_vec.'
        )
    if _inherited.is_forked:
        # Numba's start changes torch's count, so it goes first.
        numba.set_num_threads(1)
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
