"""Each step and each frame frees the memory that the next one needs."""

import ctypes
import platform

# glibc's numbers for two of its settings.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES, LARGEST_KEPT = 512 * 2**20, 32 * 2**20


def keep_freed_memory() -> None:
    """glibc would hand it back to the system, and faulting it in again takes a tenth of a step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT)
