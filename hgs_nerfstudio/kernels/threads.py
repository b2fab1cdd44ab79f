"""Numba and torch share one OpenMP runtime."""

import numba
import torch
from threadpoolctl import ThreadpoolController

from hgs_nerfstudio.runtime.allocator import keep_freed_memory


def start_kernel_threads() -> None:
    """Left to start at its first kernel, Numba changes torch's thread count midway, and with it torch's rounding.

    Call it before work that must resume exactly. It cannot run on import, because a process may not fork afterwards.
    """
    # After each small matrix of NumPy's, OpenBLAS's own threads would spin on the kernels' cores.
    ThreadpoolController().select(internal_api="openblas").limit(limits=1)
    keep_freed_memory()
    wanted = torch.get_num_threads()
    numba.get_num_threads()
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)
