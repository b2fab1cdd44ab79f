"""On logs that the real py123d wrote: see samples/123d/write.py."""

import json
import shutil

import numpy as np
import pytest

from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.layouts.arrow_log.lenses import lens_of
from hgs_nerfstudio.scene.reader import read_scene
from tests.support.drive import assert_is_the_drive, drive
from tests.support.helpers import ROOT, psnr, snapshot

SAMPLES = ROOT / "tests/samples/123d"


@pytest.mark.parametrize(("log", "min_psnr"), [("jpeg", 28), ("png", 99), ("mp4", 24), ("paths", 99)])
def test_every_way_to_store_a_log_gives_the_drive(log, min_psnr, monkeypatch):
    monkeypatch.setenv("KITTI360_DATA_ROOT", str(SAMPLES / "original"))
    before, scene = snapshot(SAMPLES), read_scene(SAMPLES / "logs", name=log)
    assert_is_the_drive(scene, drive(3, 48, 28), ["image_00"], lidar_metres=0.01)
    assert [(track.id, track.kind) for track in scene.tracks] == [("van 0", "truck"), ("van 1", "truck")]
    for number, frame in enumerate(scene.train):
        truth = images.read_rgb(SAMPLES / f"original/{number}.png")
        assert psnr(frame.load().rgb / 255, truth / 255 + 1e-9) > min_psnr
    assert snapshot(SAMPLES) == before


@pytest.mark.parametrize("lens", json.loads((SAMPLES / "lenses.json").read_text()))
def test_lenses_project_as_in_py123d(lens):
    pixels = lens_of(lens["description"]).project(np.array(lens["rays"]))
    np.testing.assert_allclose(pixels - 0.5, lens["pixels"], atol=0.2)


def test_paths_need_their_dataset(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("KITTI360_DATA_ROOT", raising=False)
    log = shutil.copytree(SAMPLES / "logs/paths", tmp_path / "log")
    with pytest.raises(HgsError, match=r"camera\.pcam_f0\.arrow holds paths .* Set KITTI360_DATA_ROOT"):
        read_scene(log)
    shutil.copy(SAMPLES / "logs/png/camera.pcam_f0.arrow", log)
    assert not read_scene(log).sweeps
    assert "The lidar is left out" in capsys.readouterr().err


@pytest.mark.parametrize("name", [path.name for path in sorted((SAMPLES / "logs/mp4").iterdir())])
def test_a_file_that_is_cut_off_is_named(tmp_path, name):
    log = shutil.copytree(SAMPLES / "logs/mp4", tmp_path / "log")
    (log / name).write_bytes((log / name).read_bytes()[:1000])
    with pytest.raises(HgsError, match=f"{name} .* Convert the log again"):
        read_scene(log)
