import os
import shutil
import subprocess
import sys
import time
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest

from hgs_nerfstudio.batch import training
from hgs_nerfstudio.cli.main import main
from hgs_nerfstudio.runtime.outputs import LEDGER
from hgs_nerfstudio.synthetic.config import CaptureConfig

SMALL_STREET = CaptureConfig(seed=2, frames=12, width=192, height=108)
SMALL_OPTIONS = {
    "pipeline.seed.max-points": 20_000,
    "pipeline.seed.max-features": 800,
    "pipeline.model.max-gaussians": 70_000,
    "pipeline.refinement.max-views": 6,
    "pipeline.model.street.traffic": False,
}
ROOT = Path(__file__).parents[2]


def small_config(steps, method="hybrid-gs-lite", **options):
    """Keyword options spell their dots as double underscores."""
    named = {name.replace("__", "."): value for name, value in options.items()}
    return training.method_config(method, SMALL_OPTIONS | {"max-num-iterations": steps} | named)


def hgs(*arguments):
    main([str(argument) for argument in arguments])


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def in_process(program, *arguments):
    """An installed program, without the wait for its imports."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [program, *map(str, arguments)])
        entry_points(group="console_scripts")[program].load()()


def ns_train(*arguments):
    in_process("ns-train", "hybrid-gs-lite", *arguments)


def refusal(*arguments, program=hgs):
    """The message with which a command exits."""
    with pytest.raises(SystemExit) as stop:
        program(*arguments)
    assert str(stop.value.code).startswith("Error: ")
    return stop.value.code


def command(name, *arguments):
    """An installed program's command line."""
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def call(name, *arguments, **options):
    done = subprocess.run(command(name, *arguments), capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def needs_program(name):
    """Skips where a system program is missing, except in CI, which installs them all."""
    return pytest.mark.skipif(not shutil.which(name) and not os.environ.get("CI"), reason=f"needs {name}")


def psnr(image, truth, keep=None):
    errors = (np.asarray(image, float) - truth) ** 2
    return -10 * np.log10(errors.mean() if keep is None else errors[keep].mean())


def files_below(folder):
    """But for the ledger of what we wrote there."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
