"""Real commands in processes of their own, to be killed or starved of disk."""

import glob
import multiprocessing
import os
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

# Forked from a server that has done the slow imports, a command starts at once.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["nerfstudio.scripts.train", "torch._dynamo", "pytorch_optimizer"]
    + [
        f"hgs_nerfstudio.{name}"
        for name in ("run", "plugin.pipeline", "cli.main", "finetuning.loop", "masking.grounded_sam")
    ]
)


def _main(words, environment, largest_file, threads, pipe):
    import torch

    torch.set_num_threads(threads)
    os.setsid()
    # The server that forks it ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(pipe.fileno(), stream)
    if largest_file is not None:
        # Python would keep a module's half-written bytecode, and every later import of it would fail.
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        # The kernel then refuses a write halfway through a file, as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.argv = words
    entry_points(group="console_scripts")[words[0]].load()()


def _states(pattern):
    states = set()
    for name in glob.iglob(pattern, recursive=True):  # noqa: PTH207 (Path.glob raises if a folder goes.)
        with suppress(FileNotFoundError):
            states.add((name, Path(name).stat().st_mtime_ns))
    return states


def attempt(words, largest_file=None, kill=None, by=signal.SIGKILL, threads=1, **environment):
    """The exit code and the output. `kill` is a pattern, and the seconds to wait once such a file is written."""
    pattern, seconds = kill or ("", 600)
    reader, writer = CONTEXT.Pipe(duplex=False)
    settings = {name: str(value) for name, value in (os.environ | environment).items()}
    process, before = (
        CONTEXT.Process(target=_main, args=([*map(str, words)], settings, largest_file, threads, writer)),
        _states(pattern),
    )
    process.start()
    writer.close()
    with ThreadPoolExecutor(1) as pool, reader, os.fdopen(reader.fileno(), errors="replace", closefd=False) as stream:
        output = pool.submit(stream.read)
        while process.is_alive() and pattern and _states(pattern) <= before:
            time.sleep(0.02)
        process.join(seconds)
        if process.is_alive():
            os.killpg(process.pid, by)
        process.join()
        return process.exitcode, output.result()
