"""Time this code beside another installation of hybrid-gs, such as a release, through the commands that both have."""

import shutil
from pathlib import Path

import tyro

from benchmarks.processes import cost_of

HALF_SIZE = "--downscale-factor", 2
# The release's own sizes for hybrid-gs-lite, at which both seed.
SEED_SIZES = "--max-image-size", 480, "--max-features", 2048, "--max-points", 200_000
# The mean milliseconds of a drive's frames, after those that fill the caches.
FRAMES = """
import sys, time
from hgs_nerfstudio import Run
run = Run(sys.argv[1])
for number, frame in enumerate(run.frames()[:48]):
    if number == 16:
        began = time.perf_counter()
    run.render(frame.camera)
print(round(1000 * (time.perf_counter() - began) / 32))
"""


def main(scene: Path, release: Path, folder: Path, only: tuple[str, ...] = ()) -> None:
    """Each command starts with an empty cache. The runs stay in the folder, to be scored.

    Args:
        scene: A scene with at least 48 targets.
        release: Where `pip install --no-deps --target` has put the other code. Run it once first, so that it compiles.
        folder: For the runs.
        only: Of train, instant, frame and seed. By default all.
    """
    theirs = {"PYTHONPATH": str(release.resolve())}

    def timed(name: str, words: list[object], environment: dict[str, str] | None = None) -> str:
        shutil.rmtree(folder / name, ignore_errors=True)
        return str(cost_of(words, folder.resolve() / name, environment))

    def training(method: str, *options: object) -> list[object]:
        return [
            "ns-train",
            method,
            "--data",
            scene.resolve(),
            "--vis",
            "tensorboard",
            *options,
            "street-data",
            *HALF_SIZE,
        ]

    def frame(name: str, environment: dict[str, str] | None = None) -> str:
        words = "python", "-P", "-c", FRAMES, next((folder / name).resolve().rglob("config.yml"))
        return f"{cost_of(words, folder.resolve() / name, environment).said.split()[-1]} ms"

    seeding: list[object] = ["hgs", "seed", "--data", scene.resolve(), *HALF_SIZE, *SEED_SIZES]
    rows = {
        "train": lambda: (
            timed("ours", training("hybrid-gs-lite", "--max-num-iterations", 750)),
            timed("release", training("hybrid-gs-lite"), theirs),
        ),
        "instant": lambda: (timed("instant", training("hybrid-gs-instant")), ""),
        "frame": lambda: (frame("ours"), frame("release", theirs)),
        "seed": lambda: (timed("our-seed", seeding), timed("their-seed", seeding, theirs)),
    }
    print("| Stage | Ours | Release |\n|---|---|---|")
    for name in only or rows:
        print("| {} | {} | {} |".format(name, *rows[name]()), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
