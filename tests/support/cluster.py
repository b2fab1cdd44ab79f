"""A Ray cluster of two nodes on this machine."""

import pytest

from tests.support.helpers import ROOT


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """Its address."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # Everything stays on loopback, and nothing is reported home.
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    # Its workers would give way to the other tests, and starve.
    monkeypatch.setenv("RAY_worker_niceness", "0")
    # Without this file Ray's head asks cloud metadata servers where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    nodes = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        nodes.add_node(**node)
        yield nodes.address
    finally:
        nodes.shutdown()
