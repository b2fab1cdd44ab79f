import json

import numpy as np
import pytest

from hgs_nerfstudio.imaging import images
from tests.support.helpers import hgs, psnr, refusal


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
