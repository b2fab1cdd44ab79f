import json
import os
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from hgs_nerfstudio import Run, methods
from hgs_nerfstudio.batch.config import BatchConfig
from hgs_nerfstudio.batch.curation import curation_splits
from hgs_nerfstudio.batch.fits import Planner, chosen_method
from hgs_nerfstudio.enhancer.weights import SHIPPED
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.runtime import storage
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.synthetic.capture import ensure_capture
from tests.support import layouts
from tests.support.helpers import SMALL_OPTIONS, SMALL_STREET, files_below, hgs, refusal

TINY = "--method", "hybrid-gs-lite", "--max-num-iterations", 4


def test_each_layout_gives_its_own_pairs(street, tmp_path):
    def splits(folder):
        options = SceneOptions(folder)
        return [split.read() for split in curation_splits(options, options.read()).values()]

    clips = {(scene.train[0].traversal, frame.traversal) for scene in splits(street) for frame in scene.targets}
    assert clips == {(f"clip_{a}", f"clip_{b}") for a in range(3) for b in range(3) if a != b}
    (euvs,) = splits(layouts.euvs(tmp_path / "euvs"))
    assert [frame.name for frame in euvs.targets] == layouts.NAMES[3:]
    ensure_capture(replace(SMALL_STREET, routes=("left",), camera_yaws=(0.0, 30.0), frames=8), tmp_path / "drive")
    frames, camera = splits(tmp_path / "drive")
    assert (len(frames.train), len(frames.targets)) == (14, 2)
    assert [{frame.sensor for frame in split} for split in (camera.train, camera.targets)] == [
        {"CAMERA_1"},
        {"CAMERA_FRONT"},
    ]


@pytest.mark.usefixtures("jobs_in_this_process")
def test_curation_splits_by_scene_survives_a_bad_one_and_continues(tmp_path, capfd):
    data = tmp_path / "data"
    hgs("generate", "--output", data, "--count", 2, "--layout", "euvs", "--frames", 6, "--width", 160, "--height", 96)
    shutil.rmtree(layouts.euvs(data / "broken") / "images")
    arguments = "curate", "--data", data, "--output", tmp_path / "pairs", "--every", 4, *TINY
    assert "broken: " in refusal(*arguments)
    shutil.rmtree(data / "broken")
    hgs(*arguments)
    assert "2 of 2 jobs are finished already" in capfd.readouterr().err
    listed = json.loads((tmp_path / "pairs/pairs.json").read_text())
    (trained,), (held_out,) = ({key.split("/")[1] for key in listed[split]} for split in ("train", "test"))
    assert trained != held_out
    entry, scene = next(iter(listed["train"].values())), read_scene(data / trained)
    assert entry["prompt"] == "remove degradation"
    assert (images.read_rgb(tmp_path / "pairs" / entry["target_image"]) == scene.targets[0].load().rgb).all()
    assert (images.read_bright(tmp_path / "pairs" / entry["mask"]) == scene.targets[0].load().keep).all()
    assert (images.read_rgb(tmp_path / "pairs" / entry["ref_image"]) == scene.train[0].load().rgb).all()


@pytest.mark.usefixtures("jobs_in_this_process")
def test_benchmark_prints_levels_and_tracks_and_zips_the_renders(tmp_path, capfd):
    street = tmp_path / "street"
    ensure_capture(replace(SMALL_STREET, frames=8, width=160, height=96), street)
    (tmp_path / "small.yaml").write_text(json.dumps(SMALL_OPTIONS | {"pipeline.enhancer.model": "none"}))
    hgs(
        "benchmark",
        street,
        "--output",
        tmp_path / "out",
        "--ablations",
        tmp_path / "small.yaml",
        "--lpips",
        "none",
        "--zip",
        *TINY,
    )
    assert "0+2→1" in capfd.readouterr().out
    tables = json.loads((tmp_path / "out/results.json").read_text())["results"]["small"]
    assert {name: entry["frames"] for name, entry in tables["track"].items()} == {
        "0→0": 1,
        "0→1": 8,
        "0→2": 8,
        "0+1→2": 8,
        "0+2→1": 8,
    }
    assert tables["level"]["level 2 (two lanes over)"] == tables["track"]["0→2"]
    with zipfile.ZipFile(tmp_path / "out/small.zip") as archive:
        assert archive.namelist() == [f"street/{frame.stem}.png" for frame in read_scene(street).targets]


def test_a_fits_key_follows_all_that_shapes_it_and_nothing_else(street_copy, tmp_path, monkeypatch):
    enhancer = shutil.copytree(SHIPPED, tmp_path / "enhancer")

    def key(**scene):
        planner = Planner("hybrid-gs-lite", {"pipeline.enhancer.model": enhancer}, "a test")
        return planner.fit(SceneOptions(street_copy, **scene), tmp_path / "fit")[0].key

    keys = [key()]
    for path in (*enhancer.iterdir(), *street_copy.rglob("*.jpg")):
        os.utime(path, (1, 1))
    assert key() == keys[0]
    keys.append(key(metres_per_unit=2))
    (street_copy / "clip_0/sparse/0/visual_points.ply").write_text("a cloud")
    keys.append(key())
    (enhancer / "weights.safetensors").write_text("other weights")
    keys.append(key())
    monkeypatch.setattr(methods.hybrid_gs_lite.config.pipeline.refinement, "share", 0.31)
    keys.append(key())
    monkeypatch.setattr(storage, "code_digest", lambda: "another version")
    assert len({*keys, key()}) == 6


def test_a_worker_with_another_cache_trains_with_the_masks(street, tmp_path, monkeypatch):
    shutil.copytree(street / "clip_0", tmp_path / "scene/clip_0", ignore=shutil.ignore_patterns("foreground_labels"))
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "driver"))
    layouts.generate_masks(read_scene(street).train)
    options = SMALL_OPTIONS | {"max-num-iterations": 1, "pipeline.enhancer.model": "none"}
    fit, _ = Planner("hybrid-gs-lite", options, "a test").fit(SceneOptions(tmp_path / "scene"), tmp_path / "fit")
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "worker"))
    shutil.rmtree(tmp_path / "driver")
    assert np.array_equal(Run(fit.run()).street.photo(3).keep, read_scene(street).train[3].load().keep)


def test_the_default_method_suits_the_device(monkeypatch):
    for has_gpu, method in ((False, "hybrid-gs-lite"), (True, "hybrid-gs")):
        monkeypatch.setattr("hgs_nerfstudio.batch.fits.has_usable_gpu", lambda has_gpu=has_gpu: has_gpu)
        assert chosen_method(BatchConfig()) == method
        assert chosen_method(BatchConfig("hybrid-gs-paper")) == "hybrid-gs-paper"


def test_benchmark_refuses_before_it_trains(street, tmp_path):
    arguments = "--output", tmp_path / "out", "--lpips", "none"
    assert "no targets" in refusal("benchmark", layouts.colmap_project(tmp_path / "scene"), *arguments)
    assert "--truth" in refusal("benchmark", street, "--truth", tmp_path / "scene", *arguments)
    (tmp_path / "bad.yaml").write_text("pipeline.model.sh-degree: 7")
    assert "sh-degree is 7" in refusal("benchmark", street, "--ablations", tmp_path / "bad.yaml", *arguments)
    assert files_below(tmp_path / "out") == []
