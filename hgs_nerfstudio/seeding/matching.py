"""COLMAP's features and matches, in a process of their own: a full disk or a lack of memory aborts it."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from subprocess import PIPE

from hgs_nerfstudio.runtime.colmap import pycolmap

DATABASE, PAIRS = "database.db", "pairs.txt"


def match(workspace: Path, max_features: int, is_small: bool, gpu: str | None) -> None:
    """Fill the workspace's database, skipping the frames and pairs that it holds already.

    `gpu` is the index of the card to use, if any.
    """
    command = [
        sys.executable,
        "-P",
        "-m",
        __name__,
        str(workspace),
        str(max_features),
        str(-1 if is_small else 0),
        gpu or "",
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=PIPE, stderr=PIPE, errors="replace", env=environment) as process:
        log = "".join(process.stderr or ())
        if process.wait():
            raise RuntimeError(f"COLMAP stopped with status {process.returncode}.\n{log}")


def _end_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(workspace: Path, max_features: int, first_octave: int, gpu: str) -> None:
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    device, on_card = (pycolmap.Device.cuda, {"gpu_index": gpu}) if gpu else (pycolmap.Device.cpu, {})
    # A low threshold finds the faint marks on asphalt.
    sift = {"peak_threshold": 0.002, "max_num_features": max_features, "first_octave": first_octave}
    pycolmap.extract_features(
        workspace / DATABASE,
        workspace / "images",
        reader_options={"mask_path": workspace / "masks"},
        extraction_options={"sift": sift | {"upright": True, "max_num_orientations": 1}} | on_card,
        device=device,
    )
    pycolmap.match_image_pairs(
        workspace / DATABASE,
        matching_options=on_card,
        pairing_options={"match_list_path": workspace / PAIRS},
        verification_options={"detect_watermark": False, "ransac": {"random_seed": 0, "max_num_trials": 200}},
        device=device,
    )


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
