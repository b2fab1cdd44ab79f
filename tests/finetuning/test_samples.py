import json

import numpy as np
import pytest
import torch

from hgs_nerfstudio.enhancer.compact import Compact
from hgs_nerfstudio.finetuning.config import FinetuneConfig
from hgs_nerfstudio.finetuning.pairs import PairList
from hgs_nerfstudio.finetuning.samples import draw_sample
from hgs_nerfstudio.imaging import images

CPU = torch.device("cpu")


def test_lists_mix_by_weight_and_difixs_own_format_is_read(pairs, tmp_path):
    images.write_image(tmp_path / "a.png", np.zeros((40, 40, 3), np.uint8))
    entry = {"image": "a.png", "target_image": "a.png", "ref_image": "a.png", "prompt": "remove degradation"}
    (tmp_path / "list.json").write_text(json.dumps({"train": {"0": entry}, "test": {}}))
    lists, network = [PairList(pairs), PairList(tmp_path / "list.json")], Compact()
    drawn = [
        len(draw_sample(lists, [1, 3], number, network, FinetuneConfig(), CPU).truth) == 40 for number in range(200)
    ]
    assert np.mean(drawn) == pytest.approx(0.75, abs=0.08)
    assert len(lists[1].load(entry, False, CPU).references) == 1


def test_contrast_stretches_the_render_the_references_and_the_truth_alike(pairs):
    plain, harsh = (
        draw_sample([PairList(pairs)], [1], 3, Compact(), FinetuneConfig(max_contrast=most), CPU) for most in (1, 2)
    )
    before, after = (
        torch.stack([p.truth, p.render.rgb, *(x for view in p.references for x in (view.rgb, view.render))]).numpy()
        for p in (plain, harsh)
    )
    unclipped = (after > 0) & (after < 1)
    slope, offset = np.polyfit(before[unclipped].astype(float), after[unclipped], 1)
    assert 1.01 < slope <= 2
    np.testing.assert_allclose(after, (slope * before + offset).clip(0, 1), atol=1e-4)
