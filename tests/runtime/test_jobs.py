import os
from functools import partial

import pytest

from hgs_nerfstudio.runtime.jobs import Job, cluster_has_gpus, run_jobs
from tests.support import batch_work
from tests.support.helpers import ROOT


@pytest.fixture(params=["local", "ray"])
def address(request, monkeypatch, tmp_path):
    if request.param == "local":
        yield None
        return
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # Everything stays on loopback, and nothing is reported home.
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Without this file Ray's head asks cloud metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        cluster.add_node(**node)
        yield cluster.address
    finally:
        cluster.shutdown()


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
