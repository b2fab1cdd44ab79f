"""Time every command as users call it, on a generated drive of the usual size and on one ten times as long."""

import contextlib
import socket
import tempfile
from pathlib import Path

import tyro

from benchmarks.processes import Cost, cost_of

# Every eighth frame is held out as a target, so 64 places give 56 training frames over 76 m.
PLACES = 64
SPLIT = "--train train --target train"
RUN = "--load-config outputs/scene_0/hybrid-gs-lite/run/config.yml"
COMMANDS = {
    "help": "hgs --help",
    "generate": "hgs generate --output . --routes left --curve 0 --frames {places} --width 256 --height 144",
    "check": f"hgs check scene_0 {SPLIT}",
    "seed": f"hgs seed --data scene_0 {SPLIT} --lite",
    "train": "ns-train hybrid-gs-lite --data scene_0 --timestamp run --max-num-iterations 300 "
    f"--pipeline.model.lpips vgg street-data {SPLIT}",
    "instant": f"ns-train hybrid-gs-instant --data scene_0 street-data {SPLIT}",
    "open": "python -c __import__('hgs_nerfstudio').Run('outputs/scene_0/hybrid-gs-lite/run')",
    "render": f"hgs render {RUN} --output renders --overwrite",
    "actors": f"hgs actors {RUN}",
    "pack": f"hgs pack {RUN} --output street.hgs --overwrite",
    "open-pack": "python -c __import__('hgs_nerfstudio').Run('street.hgs')",
    "view": "hgs view --load-config street.hgs --port {port}",
    "export": f"hgs export {RUN} --output street.ply --overwrite",
    "score": f"hgs score {RUN} --lpips none --every 8",
    "report": f"hgs report {RUN} --lpips none --every 8 --overwrite",
    "enhance": "hgs enhance --input renders --output enhanced --model compact",
    "ns-render": f"ns-render dataset {RUN} --output-path stock --rendered-output-names rgb",
    "ns-eval": f"ns-eval {RUN}",
    "ns-viewer": f"ns-viewer {RUN} --viewer.websocket-port {{port}}",
    "video": "hgs render --load-config street.hgs --split train --no-enhance --no-traffic --video --output filmed",
    "import": "hgs import filmed/clip_0_CAMERA_FRONT.mp4 --output imported",
}
# These are made of the commands above, or do not depend on a drive's length, so they run once, on the demo's street.
FITS = "--method hybrid-gs-lite --max-num-iterations 300 --every 4"
UNSCALED = {
    "demo": "hgs demo",
    "run": "hgs run hgs-demo/scene --steps 300 --output whole",
    "benchmark": f"hgs benchmark hgs-demo/scene {FITS} --no-all-tracks --lpips none",
    "curate": f"hgs curate --data hgs-demo/scene --output pairs {FITS}",
    "finetune": "hgs finetune --recipe adapt-compact --pairs pairs --output adapted --steps 100",
}
# A server is done once it says this.
READY = {"view": "The viewer is at", "ns-viewer": "Websocket"}


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _timed(name: str, folder: Path, scale: int) -> Cost:
    words = (COMMANDS | UNSCALED)[name].format(places=PLACES * scale, port=_free_port()).split()
    return cost_of(words, folder, until=READY.get(name))


def main(scales: tuple[int, ...] = (1, 10), only: tuple[str, ...] = (), folder: Path | None = None) -> None:
    """Time every command at each scale, with its peak memory.

    Args:
        scales: Each is that many times 56 training frames over 76 m.
        only: The commands to run. They need those before them to have run in --folder.
        folder: Keep the scenes and runs here.
    """
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as root:
        print("| Command |", *(f"{scale}× |" for scale in scales), "\n|---|" + "---|" * len(scales))
        for name in only or COMMANDS | UNSCALED:
            own_scales = scales if name in COMMANDS else scales[:1]
            cells = [f"{_timed(name, Path(root, str(scale)).resolve(), scale)} |" for scale in own_scales]
            print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
