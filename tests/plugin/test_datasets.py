"""Runs on the datasets that come with lidar, from training to a packed street."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hgs_nerfstudio.run import Run
from tests.support import datasets
from tests.support.drive import drive
from tests.support.helpers import ROOT, SMALL_OPTIONS, flags, ns_train, psnr, refusal, snapshot

QUICK = {"pipeline.seed.points": "lidar", "pipeline.enhancer.model": "none", "vis": "tensorboard", "timestamp": "run"}


def trained(data, *dataparser):
    """In the current folder."""
    ns_train(
        "--data", data, "--experiment-name", "x", "--max-num-iterations", 4, *flags(SMALL_OPTIONS | QUICK), *dataparser
    )
    return Path.cwd() / "outputs/x/hybrid-gs-lite/run"


def test_nuscenes_data_trains_resumes_and_moves(tmp_path, monkeypatch):
    instants = drive()
    dataset = datasets.nuscenes(tmp_path / "nuscenes", {"scene-0001": instants[:2], "scene-0002": instants})
    # Its sweep is held out with the one evaluation frame, and so is never read.
    sorted(dataset.glob("samples/LIDAR_TOP/*"))[8].write_bytes(b"damaged")
    before = snapshot(dataset)
    monkeypatch.chdir(tmp_path)
    assert "such as scene-0001" in refusal("scene-9", "nuscenes-data", "--data-dir", "nuscenes", program=trained)
    folder = trained("scene-0002", "nuscenes-data", "--data-dir", "nuscenes")
    monkeypatch.chdir(folder)
    ns_train("--load-dir", folder, "--max-num-iterations", 6)
    assert snapshot(dataset) == before
    run = Run(folder, data=dataset.rename(tmp_path / "moved"))
    (target,), truth = run.frames(), instants[8]
    np.testing.assert_allclose(target.camera.pose, truth.cameras[0].pose, atol=1e-5)
    assert (run.metres_per_unit, target.timestamp) == pytest.approx((1, truth.time), rel=0, abs=1e-5)
    assert psnr(run.render(target.camera).rgb[60:], target.load().rgb[60:] / 255, ~truth.moving[60:]) > 18


def test_a_run_on_a_123d_log_outlasts_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    folder = trained(ROOT / "tests/samples/123d/logs", "street-data", "--scene-name", "mp4")
    first = Run(folder)
    photograph, camera = first.street.photo(1).rgb, first.frames("train")[1].camera
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "another"))
    Run(folder).pack(tmp_path / "street.hgs")
    assert np.array_equal(Run(folder).street.photo(1).rgb, photograph)
    assert psnr(Run(tmp_path / "street.hgs").render(camera).rgb, first.render(camera).rgb) > 40
