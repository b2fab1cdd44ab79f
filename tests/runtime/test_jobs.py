import os
from functools import partial

import pytest

from hgs_nerfstudio.runtime.jobs import Job, cluster_has_gpus, run_jobs
from tests.support import batch_work


@pytest.fixture(params=["local", "ray"])
def address(request):
    return request.getfixturevalue("cluster") if request.param == "ray" else None


def test_killed_jobs_run_again_bad_ones_are_reported_and_finished_ones_are_skipped(address, tmp_path):
    def jobs(key):
        work = {
            "bad": batch_work.fail,
            "killed": partial(batch_work.count_calls, tmp_path / "killed.txt", True),
            "plain": partial(batch_work.count_calls, tmp_path / "plain.txt"),
        }
        return [Job(name, function, tmp_path / name, key) for name, function in work.items()]

    results, failures = run_jobs(jobs("first"), address)
    assert results == {"killed": 2, "plain": 1}
    assert "a bad scene" in failures["bad"]
    assert run_jobs(jobs("first")[1:], address).results == results
    assert address is None or not cluster_has_gpus(address)
    assert run_jobs(jobs("changed")[2:], address).results == {"plain": 2}


def test_each_job_has_a_process_of_its_own(tmp_path):
    results, _ = run_jobs([Job(name, os.getpid, tmp_path / name, "key") for name in "ab"])
    assert len({os.getpid(), *results.values()}) == 3
