"""A process's peak memory."""

import resource
import sys


def gigabytes(usage: resource.struct_rusage) -> float:
    # Linux counts in kibibytes, and macOS in bytes.
    return usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
