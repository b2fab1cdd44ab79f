"""Time every command as users call it, on a generated drive of the usual size and on one ten times as long."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from benchmarks.memory import gigabytes

# With two cameras, and every eighth frame held out as a target, 115 places give 201 training frames over 138 m.
PLACES, POINTS = 115, 500_000
SPLIT = "--train train --target train"
RUN = "--load-config outputs/scene_0/hybrid-gs-lite/run/config.yml"
COMMANDS = {
    "help": "hgs --help",
    "generate": "hgs generate --output . --routes left --curve 0 --camera-yaws 0 50 --frames {places} --width 256 "
    "--height 144",
    "check": f"hgs check scene_0 {SPLIT}",
    "seed": f"hgs seed --data scene_0 {SPLIT} --max-image-size 640 --max-features 2048 --max-points {{points}}",
    "train": "ns-train hybrid-gs-lite --data scene_0 --timestamp run --max-num-iterations 300 "
    "--pipeline.model.lpips vgg "
    f"--pipeline.seed.max-points {{points}} --pipeline.model.max-gaussians {{budget}} street-data {SPLIT}",
    "open": "python -c __import__('hgs_nerfstudio').Run('outputs/scene_0/hybrid-gs-lite/run')",
    "render": f"hgs render {RUN} --output renders --overwrite",
    "export": f"hgs export {RUN} --output street.ply --overwrite",
    "score": f"hgs score {RUN} --lpips none --every 8",
    "report": f"hgs report {RUN} --lpips none --every 8 --overwrite",
    "enhance": "hgs enhance --input renders --output enhanced --model compact",
    "ns-render": f"ns-render dataset {RUN} --output-path stock --rendered-output-names rgb",
    "ns-eval": f"ns-eval {RUN}",
    "ns-viewer": f"ns-viewer {RUN} --viewer.websocket-port {{port}}",
}
# These are made of the commands above, or do not depend on a drive's length, so they run once, on the demo's street.
FITS = "--method hybrid-gs-lite --max-num-iterations 300 --every 4"
UNSCALED = {
    "demo": "hgs demo",
    "benchmark": f"hgs benchmark hgs-demo/scene {FITS} --no-all-tracks --lpips none",
    "curate": f"hgs curate --data hgs-demo/scene --output pairs {FITS}",
    "finetune": "hgs finetune --recipe adapt-compact --pairs pairs --output adapted --steps 100",
}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _timed(line: str, folder: Path, scale: int) -> tuple[float, float]:
    """Seconds and peak gigabytes. The viewer is done once it says that it listens."""
    sizes = {"places": PLACES * scale, "points": POINTS * scale, "budget": 2 * POINTS * scale}
    program, *arguments = line.format(**sizes, port=_free_port()).split()
    environment = os.environ | {"HGS_CACHE": str(folder / "cache"), "PYTHONUNBUFFERED": "1"}
    began = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE
    )
    is_ready = any(b"Websocket" in said for said in process.stdout or ())
    if is_ready:
        process.kill()
    _, status, usage = os.wait4(process.pid, 0)
    if status and not is_ready:
        raise SystemExit(f"This failed: {line}")
    return time.perf_counter() - began, gigabytes(usage)


def main(scales: tuple[int, ...] = (1, 10), only: tuple[str, ...] = (), folder: Path | None = None) -> None:
    """Time every command at each scale, with its peak memory.

    Args:
        scales: Each is that many times 201 training frames, 138 m and 500,000 seed points.
        only: The commands to run. They need those before them to have run in --folder.
        folder: Keep the scenes and runs here.
    """
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as root:
        print("| Command |", *(f"{scale}× |" for scale in scales), "\n|---|" + "---|" * len(scales))
        lines = COMMANDS | UNSCALED
        for name in only or lines:
            cells = []
            for scale in scales if name in COMMANDS else scales[:1]:
                (work := Path(root, str(scale)).resolve()).mkdir(parents=True, exist_ok=True)
                cells.append("{:.1f} s, {:.1f} GB |".format(*_timed(lines[name], work, scale)))
            print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
