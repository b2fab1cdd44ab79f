"""ns-train loses no run, and continues one with the options that it has."""

import shutil

import numpy as np
import pytest

from hgs_nerfstudio import Run
from hgs_nerfstudio.batch import training
from hgs_nerfstudio.errors import HgsError
from hgs_nerfstudio.scene.options import SceneOptions
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.stored.config_file import read_config
from tests.support import layouts
from tests.support.helpers import (
    SMALL_OPTIONS,
    files_below,
    flags,
    in_process,
    ns_train,
    refusal,
    small_config,
    snapshot,
)
from tests.support.trainers import assert_same_end, prepared


@pytest.fixture(scope="module")
def original(street, tmp_path_factory):
    config = small_config(6, pipeline__model__sh_degree=2, steps_per_save=2, save_only_latest_checkpoint=False)
    config.pipeline.enhancer.model = "none"
    folder = tmp_path_factory.mktemp("original") / "street"
    return training.train(config, SceneOptions(street, metres_per_unit=1.1), folder).parent


@pytest.fixture
def runs(original, tmp_path):
    """Two runs in one output folder, which is not the one that they were trained in."""
    return [shutil.copytree(original, tmp_path / "out/street/hybrid-gs-lite" / name) for name in "AB"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--timestamp", "B"), "B already holds a run"),
        (("--load-step", 2), "got further than step-000000002"),
        (("--load-step", 3), "no checkpoint of step 3"),
        (("--max-num-iterations", 4), "--max-num-iterations cannot be fewer"),
        # That is the method's default, and still a change.
        (("--pipeline.model.sh-degree", 1), "--pipeline.model.sh-degree is 2 there"),
        (("--optimizers.means.optimizer.lr", 1), "--optimizers.means.optimizer.lr is"),
        (("street-data", "--metres-per-unit", 2), "--metres-per-unit is 1.1 there"),
        (("colmap",), "dataparser cannot change"),
        (("--pipeline.enhancer.model", "./nowhere"), "nowhere"),
        (("--data", "OTHER"), "other cameras"),
    ],
)
def test_a_refused_resume_changes_nothing(runs, tmp_path, options, words):
    other = layouts.para_lane(tmp_path / "other")
    before, options = snapshot(tmp_path), [other if word == "OTHER" else word for word in options]
    assert words in refusal("--load-dir", runs[0], *options, program=ns_train)
    assert snapshot(tmp_path) == before


def test_a_run_is_not_trained_over_nor_continued_by_another_method(runs, street, tmp_path):
    before = snapshot(tmp_path)
    assert "--load-dir" in refusal(
        "--data", street, "--output-dir", tmp_path / "out", "--timestamp", "A", program=ns_train
    )
    assert "ns-train hybrid-gs-lite" in refusal("ns-train", "hybrid-gs", "--load-dir", runs[0], program=in_process)
    assert "holds no checkpoint" in refusal("--load-dir", tmp_path / "elsewhere", program=ns_train)
    assert snapshot(tmp_path) == before


def test_a_run_continues_with_its_own_options_in_its_own_folder_or_in_a_new_one(runs, original, street_copy, tmp_path):
    first, second = runs
    untouched = snapshot(original), snapshot(second)
    ns_train("--load-dir", second / "nerfstudio_models", "--max-num-iterations", 9, "--timestamp", "C")
    assert (snapshot(original), snapshot(second)) == untouched
    ns_train(
        "--load-dir", first, "--max-num-iterations", 9, "--data", street_copy, "street-data", "--metres-per-unit", 1.1
    )
    assert_same_end(first, first.with_name("C"))
    config = read_config(first / "config.yml")
    assert (config.max_num_iterations, config.pipeline.model.sh_degree, config.vis) == (9, 2, "tensorboard")
    assert Run(first).metres_per_unit == pytest.approx(1.1)
    assert Run(first).frames()[0].path.is_relative_to(street_copy)


def test_a_folder_has_one_owner_at_a_time(street, tmp_path):
    owner = prepared(small_config(1), street, tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(HgsError, match="Another process is writing"):
        prepared(small_config(2), street, tmp_path)
    assert snapshot(tmp_path) == before
    owner.train()
    assert Run(owner.base_dir).file.name == "step-000000000.ckpt"


def test_a_scene_that_seeding_refuses_leaves_no_run(tmp_path):
    scene = layouts.colmap_project(tmp_path / "scene")
    assert "overlap" in refusal("--data", scene, "--output-dir", tmp_path / "out", program=ns_train)
    assert not (tmp_path / "out").exists()


def test_a_run_keeps_its_masks_when_the_cache_is_cleared(street, street_copy, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HGS_CACHE", str(tmp_path / "cache"))
    masked = read_scene(street).frames
    layouts.generate_masks(masked)
    for clip in street_copy.glob("clip_*"):
        shutil.rmtree(clip / "foreground_labels")
    options = SMALL_OPTIONS | {"max-num-iterations": 8, "steps-per-save": 4, "save-only-latest-checkpoint": False}
    ns_train(
        "--data", street_copy, "--output-dir", tmp_path, "--timestamp", "A", "--vis", "tensorboard", *flags(options)
    )
    whole = tmp_path / "street/hybrid-gs-lite/A"
    shutil.rmtree(tmp_path / "cache")
    ns_train("--load-dir", whole, "--load-step", 4, "--timestamp", "halfway")
    unsaved = shutil.copytree(whole, whole.with_name("unsaved"), ignore=shutil.ignore_patterns("*.ckpt"))
    ns_train("--load-dir", unsaved)
    assert "Continuing from step 0" in capsys.readouterr().err
    for name in ("halfway", "unsaved"):
        assert_same_end(whole, whole.with_name(name))
        assert files_below(whole.with_name(name) / "masks") == files_below(whole / "masks")
    assert np.array_equal(Run(whole.with_name("halfway")).frames()[3].load().keep, masked[15].load().keep)
