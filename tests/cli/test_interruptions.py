"""Each long command meets a full disk and kills at random moments, and must end as an unbroken run does."""

import json
import os
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.synthetic.capture import ensure_capture
from tests.support.footage import drive, write_footage
from tests.support.helpers import SMALL_OPTIONS, SMALL_STREET, files_below, flags
from tests.support.mishaps import attempt
from tests.support.tiny_detector import SAM
from tests.support.trainers import assert_same_end, pseudo_views

SEED = int(os.environ.get("HGS_MISHAP_SEED", 0))
# In seconds after the file that a kill waits for.
LATEST_KILL = 0.15


@pytest.fixture
def survive(tmp_path):
    """Runs `command(folder)` unbroken in one folder and with mishaps in another. Returns both, and what was said.

    It runs under each of the `limits` on a file's size. Then it is killed for each pattern in `kills`, at a random
    time after it has written such a file.
    """

    def run(command, limits, kills, own_cache=False, threads=1):
        unbroken, broken, rng, said = tmp_path / "unbroken", tmp_path / "broken", np.random.default_rng(SEED), ""

        def start(folder, **mishap):
            return attempt(command(folder), threads=threads, **mishap, **({"HGS_CACHE": folder} if own_cache else {}))

        code, output = start(unbroken)
        assert code == 0, output
        for limit in limits:
            code, output = start(broken, largest_file=limit)
            assert code == 1, output
            assert "Free some space" in output and "Traceback" not in output, output
        for pattern in kills:
            code, output = start(broken, kill=(f"{broken}/{pattern}", rng.uniform(0, LATEST_KILL)))
            # A kill that comes too late tests nothing.
            assert code == -signal.SIGKILL, output
            said += output
        # The second time, nothing is left to do.
        ends = [start(broken) for _ in range(2)]
        assert [code for code, _ in ends] == [0, 0], ends
        return unbroken, broken, said + ends[0][1]

    return run


def contents(folder, pattern):
    found = {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}
    assert found
    return found


def assert_same(unbroken, broken, pattern):
    ours, theirs = contents(broken, pattern), contents(unbroken, pattern)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []


def seed_command(street):
    return "hgs", "seed", "--data", street, "--max-features", 800


def test_seeding(survive, street):
    unbroken, broken, said = survive(
        lambda _: seed_command(street),
        [20_000],
        ["**/database.db", "**/database.db-wal", "**/maps/*"],
        own_cache=True,
    )
    assert re.search(r"Continuing seeding from pair [1-9]\d* of", said)
    assert re.search(r"Continuing from depth map [1-9]\d* of 12", said)
    assert_same(unbroken, broken, "**/*.safetensors")
    assert [name for name in files_below(broken) if not name.endswith(".lock")] == [
        *map(str, contents(broken, "seeds/*"))
    ]


def test_two_seedings_share_one_cache(street, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        ends = list(pool.map(lambda _: attempt(seed_command(street), HGS_CACHE=tmp_path), range(2)))
    assert sorted((code, "Using the seed points cached" in output) for code, output in ends) == [
        (0, False),
        (0, True),
    ]


def test_a_jpeg_that_the_disk_cut_short_is_not_taken_as_finished(street, tmp_path):
    source = next(street.rglob("*.jpg"))
    words = "hgs", "enhance", "--input", source, "--output", tmp_path / "a.jpg", "--model", "compact"
    assert attempt(words, largest_file=3000)[0] == 1
    assert files_below(tmp_path) == []


def test_importing(survive, tmp_path):
    video = write_footage(tmp_path / "drive.mp4", [shot.rgb for shot in drive()[:12]])
    unbroken, broken, said = survive(
        lambda folder: ("hgs", "import", video, "--fov", 70, "--output", folder / "scene"),
        [20_000],
        ["**/keyframes.npz", "motion/**/*.png"],
        own_cache=True,
    )
    assert "Continuing with the frames that were chosen" in said and "frames are masked already" in said
    assert_same(unbroken, broken, "scene/**/[!.]*")


def test_masking(survive, detector, tmp_path):
    ensure_capture(replace(SMALL_STREET, routes=("left",), frames=2), tmp_path / "scene")
    words = (
        "hgs",
        "masks",
        "--data",
        tmp_path / "scene",
        "--detector",
        detector,
        "--segmenter",
        SAM,
        "--box-threshold",
        0,
    )
    unbroken, broken, said = survive(lambda _: words, [40], ["masks/*.moving.png"], own_cache=True)
    assert "of 2 frames are masked already" in said
    assert_same(unbroken, broken, "masks/*.png")


@pytest.mark.usefixtures("trained")  # It leaves the seed in the cache.
def test_training_and_refinement(survive, street):
    options = SMALL_OPTIONS | {"max-num-iterations": 90, "steps-per-save": 7, "pipeline.refinement.start": 0.2}
    options |= {"data": street, "vis": "tensorboard", "timestamp": "run", "pipeline.refinement.max-views": 2}
    options |= {"pipeline.refinement.rounds": 3}
    run = "street/hybrid-gs-lite/run"

    def command(folder):
        if (folder / run / "config.yml").exists():
            return "ns-train", "hybrid-gs-lite", "--load-dir", folder / run
        return "ns-train", "hybrid-gs-lite", "--output-dir", folder, *flags(options)

    unbroken, broken, said = survive(command, [2_000_000], ["**/config.yml", *["**/*.ckpt"] * 3], threads=2)
    assert re.search(r"Continuing from step [1-9]\d* of 90", said)
    assert_same_end(unbroken / run, broken / run)
    assert files_below(broken / run / "nerfstudio_models") == ["step-000000089.ckpt"]
    assert not list(broken.rglob(f"{storage.PARTIAL}*"))
    assert pseudo_views(broken / run) == (3, 6)


def test_curation(survive, tmp_path):
    ensure_capture(replace(SMALL_STREET, routes=("left", "middle"), frames=6, layout="euvs"), tmp_path / "scene")
    words = "hgs", "curate", "--data", tmp_path / "scene", "--method", "hybrid-gs-lite", "--max-num-iterations", 48
    unbroken, broken, _ = survive(lambda folder: (*words, "--output", folder), [2_000_000], ["**/*.ckpt", "**/*.npy"])
    assert len(json.loads((broken / "pairs.json").read_text())["train"]) == 6
    for pattern in ("pairs.json", "**/*.png", "**/*.npy"):
        assert_same(unbroken, broken, pattern)


def test_finetuning(survive, pairs):
    words = "hgs", "finetune", "--recipe", "compact", "--pairs", pairs, "--steps", 45, "--save-every", 4, "--crop", 32
    words += "--lpips-weight", 0, "--validation-pairs", 1
    unbroken, broken, said = survive(
        lambda folder: (*words, "--output", folder), [20_000, 500_000], ["training/state.pt"] * 2
    )
    assert re.search(r"Continuing from step [1-9]\d* of 45", said)
    torch.testing.assert_close(
        *(load_file(folder / "weights.safetensors") for folder in (broken, unbroken)), atol=0, rtol=0
    )


def test_rendering(survive, trained):
    words = "hgs", "render", "--load-config", trained, "--depth", "--confidence", "--video"
    unbroken, broken, said = survive(lambda folder: (*words, "--output", folder), [20_000], ["clip_*/*/*.png"] * 2)
    assert re.search(r"[1-9]\d* of 24 renders are up to date", said)
    assert files_below(broken) == files_below(unbroken)
    assert_same(unbroken, broken, "**/CAMERA_*")


@pytest.mark.usefixtures("trained")
def test_ctrl_c_saves_the_step_that_training_has_reached(street, tmp_path):
    options = SMALL_OPTIONS | {"data": street, "vis": "tensorboard", "timestamp": "run", "max-num-iterations": 80}
    words = "ns-train", "hybrid-gs-lite", *flags(options), "--output-dir"
    unbroken, broken = (tmp_path / name / "street/hybrid-gs-lite/run" for name in "ab")
    assert attempt([*words, tmp_path / "a"])[0] == 0
    code, output = attempt([*words, tmp_path / "b"], kill=(f"{broken}/dataparser_*", 0.7), by=signal.SIGINT)
    assert code == 130 and "Traceback" not in output, output
    steps, hint = re.search(r"Interrupted. (\d+) steps are saved. To continue: (.*)", output).groups()
    code, output = attempt(shlex.split(hint))
    assert code == 0 and f"Continuing from step {steps} of 80" in output, output
    assert 0 < int(steps) < 80
    assert_same_end(unbroken, broken)


@pytest.mark.parametrize("name", ["ns-train", "render", "benchmark"])
def test_ctrl_c_gives_a_failing_status_and_no_traceback(name, street, trained, tmp_path):
    words, pattern = {
        "ns-train": (["ns-train", "hybrid-gs-lite", "--data", street, "--output-dir", tmp_path], "**/database.db"),
        "render": (["hgs", "render", "--load-config", trained, "--output", tmp_path], "clip_*/*/*.png"),
        "benchmark": (["hgs", "benchmark", street, "--output", tmp_path, "--lpips", "none"], "**/config.yml"),
    }[name]
    code, output = attempt(words, kill=(f"{tmp_path}/{pattern}", 0.1), by=signal.SIGINT, HGS_CACHE=tmp_path / "cache")
    assert code == 130 and "Interrupted" in output and "Traceback" not in output, output
