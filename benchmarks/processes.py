"""Timing an installed command as a whole."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

# In seconds, between looks at its memory.
INTERVAL = 0.2


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The most that it and its workers held together."""
    said: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def _peak_bytes(process: psutil.Process) -> int:
    peak = 0
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            total = process.memory_info().rss
            for worker in process.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    held = worker.memory_info()
                    # The libraries that a worker maps are its parent's too.
                    total += held.rss - getattr(held, "shared", 0)
            peak = max(peak, total)
            time.sleep(INTERVAL)
    return peak


def cost_of(
    words: Sequence[object], folder: Path, environment: Mapping[str, str] | None = None, until: str | None = None
) -> Cost:
    """In this folder, with a cache of its own there. A server is done once it says `until`."""
    folder.mkdir(parents=True, exist_ok=True)
    program, *arguments = map(str, words)
    variables = {**os.environ, "HGS_CACHE": str(folder / "cache"), "PYTHONUNBUFFERED": "1", **(environment or {})}
    command, began, said = [str(Path(sys.executable).with_name(program)), *arguments], time.perf_counter(), ""
    options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with ThreadPoolExecutor(1) as pool, subprocess.Popen(command, encoding="utf-8", **options) as process:  # type: ignore[call-overload]
        peak = pool.submit(_peak_bytes, psutil.Process(process.pid))
        for line in process.stdout:
            said += line
            if until and until in line:
                process.kill()
    if process.returncode and not (until and until in said):
        raise SystemExit(f"{said[-4000:]}\nThis failed: {program} {' '.join(arguments[:12])}")
    return Cost(time.perf_counter() - began, peak.result() / 2**30, said)
