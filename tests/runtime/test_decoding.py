import threading

import pytest

from hgs_nerfstudio.plugin.pipeline import STEPS_AHEAD
from hgs_nerfstudio.runtime.decoding import DecodedAhead
from tests.support.helpers import small_config
from tests.support.trainers import prepared


def test_it_decodes_once_on_other_threads_keeps_the_latest_and_hands_on_errors():
    decoded = []
    cache = DecodedAhead(lambda index: decoded.append((index, threading.current_thread())) or 12 // index, capacity=2)
    cache.expect(3)
    assert [cache(index) for index in (3, 4, 3, 6, 3, 4)] == [4, 3, 4, 2, 4, 3]
    assert [index for index, _ in decoded] == [3, 4, 6, 4]
    assert threading.current_thread() not in [thread for _, thread in decoded]
    with pytest.raises(ZeroDivisionError):
        cache(0)


def test_each_steps_photograph_or_pseudo_view_was_expected_steps_before(street, tmp_path, monkeypatch):
    config = small_config(
        30, pipeline__refinement__rounds=1, pipeline__refinement__start=0, pipeline__refinement__share=0.5
    )
    trainer, expected, used = prepared(config, street, tmp_path), {}, {}
    call = DecodedAhead.__call__
    monkeypatch.setattr(DecodedAhead, "expect", lambda self, index: expected.update({trainer.step: (self, index)}))
    monkeypatch.setattr(
        DecodedAhead, "__call__", lambda self, index: used.update({trainer.step: (self, index)}) or call(self, index)
    )
    trainer.train()
    assert len({cache for cache, _ in used.values()}) == 2
    assert all(used[step] == expected[step - STEPS_AHEAD] for step in range(STEPS_AHEAD, 30))
