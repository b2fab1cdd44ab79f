import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from hgs_nerfstudio.evaluation.levels import remoteness
from hgs_nerfstudio.imaging import images
from hgs_nerfstudio.scene.reader import read_scene
from hgs_nerfstudio.synthetic.capture import shots
from hgs_nerfstudio.synthetic.terrain import Terrain
from tests.support.cameras import as_frames
from tests.support.helpers import SMALL_STREET, hgs, psnr, refusal


def test_scores_by_level_from_a_run_or_its_renders(trained, run, street, tmp_path, capsys):
    hgs("score", "--load-config", trained, "--lpips", "vgg", "--every", 6, "--output", tmp_path / "run.json")
    assert "score_vgg" in capsys.readouterr().out
    summary = json.loads((tmp_path / "run.json").read_text())["summary"]
    assert list(summary) == ["training views", "level 1 (one lane over)", "level 2 (two lanes over)"]
    hgs("render", "--load-config", trained, "--output", tmp_path / "renders")
    arguments = "score", "--renders", tmp_path / "renders", "--data", street, "--lpips", "none", "--every", 6
    hgs(*arguments, "--output", tmp_path / "folder.json")
    pairs = [(images.read_rgb(tmp_path / f"renders/{f.stem}.png") / 255, f.load()) for f in run.frames()[12::6]]
    for figures in (summary, json.loads((tmp_path / "folder.json").read_text())["summary"]):
        level = figures["level 2 (two lanes over)"]
        assert level["full"]["psnr"] == pytest.approx(np.mean([psnr(a, b.rgb / 255) for a, b in pairs]), abs=1e-3)
        assert level["masked"]["psnr"] == pytest.approx(
            np.mean([psnr(a, b.rgb / 255, b.keep) for a, b in pairs]), abs=1e-3
        )
    (tmp_path / f"renders/{run.frames()[0].stem}.png").unlink()
    assert "lacks 1 renders" in refusal(*arguments)


def summary_of(tmp_path, *arguments):
    hgs("score", "--lpips", "none", "--no-enhance", "--every", 6, "--output", tmp_path / "scores.json", *arguments)
    return json.loads((tmp_path / "scores.json").read_text())["summary"]


def test_a_runs_targets_can_be_chosen_and_what_cannot_change_is_refused(trained, tmp_path):
    assert list(summary_of(tmp_path, "--load-config", trained, "--target", "clip_2")) == [
        "training views",
        "level 2 (two lanes over)",
    ]
    assert "trained this run" in refusal("score", "--load-config", trained, "--target", "clip_0")
    for option, value in (("--train", "clip_1"), ("--metres-per-unit", 3), ("--downscale-factor", 2)):
        assert option in refusal("score", "--load-config", trained, option, value)


def test_only_groups_with_masks_have_masked_rows(street_copy, tmp_path):
    shutil.rmtree(street_copy / "clip_1/foreground_labels")
    for frame in read_scene(street_copy).targets:
        images.write_image(tmp_path / f"renders/{frame.stem}.png", frame.load().rgb // 2)
    summary = summary_of(tmp_path, "--renders", tmp_path / "renders", "--data", street_copy)
    assert [list(figures) for figures in summary.values()] == [["frames", "full"], ["frames", "full", "masked"]]


def test_levels_count_the_distance_across_the_road_alone():
    config = replace(SMALL_STREET, routes=("left", "middle", "right", "opposite"), frames=60)
    cameras = [shot.camera for shot in shots(config, Terrain(curve=0.004))]
    own, *others = (as_frames(cameras[start : start + 60]) for start in range(0, 240, 60))
    # A frame every 12 m, as on a motorway, and targets between them and past their end.
    train = own[:41:10]
    gaps = remoteness(train, own[5::10])
    assert {gap.level for gap in gaps} == {0}
    assert max(gap.metres for gap in gaps) < 0.05
    for frames, level, metres in zip(others, (1, 2, 3), (3.2, 6.4, 6.4), strict=True):
        gaps = remoteness(train, frames)
        assert (gaps[0].level, np.median([gap.metres for gap in gaps])) == (level, pytest.approx(metres, abs=0.15))
