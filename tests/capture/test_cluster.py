"""A real Dask cluster on this machine, with each worker in a process of its own."""

import socket
import subprocess
import sys

import dask
import pytest
from distributed import Client, LocalCluster
from support import QUICK, tiny_model
from support_capture import assert_same_vectors, captured

import edgeprobe
from edgeprobe import EdgeprobeError
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.untrained import capture_untrained
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.models.loading import TrainedWeights
from edgeprobe.store import checkpoints
from edgeprobe.store.writer import add_shard

SHOP = shop_corpus(40)


@pytest.fixture(scope="module")
def cluster():
    """The scheduler's address, and each worker's process by name."""
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        address = local.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--nthreads", "1", "--memory-limit", "0", "--name"]
        workers = {name: subprocess.Popen([*command, name]) for name in ("a", "b")}
        try:
            with Client(address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                client.run(exec, "import edgeprobe.capturing.corpus")
            yield local, workers
        finally:
            for worker in workers.values():
                worker.kill()
                worker.wait()


def test_two_workers_of_which_one_is_killed_equal_one_process(
    tiny_qwen, cluster, tmp_path, monkeypatch
):
    local, workers = cluster
    whole = captured(tiny_qwen, tmp_path / "whole", SHOP, "bfloat16")
    killed = []

    def kill_a_busy_worker(folder, manifest, finished):
        busy = [state.name for state in local.scheduler.workers.values() if state.processing]
        if busy and not killed:
            killed.append(len(manifest.shards))
            workers[busy[0]].kill()
        return add_shard(folder, manifest, finished)

    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr("edgeprobe.capturing.shards.add_shard", kill_a_busy_worker)
    monkeypatch.setattr(TrainedWeights, "load", None)
    run = captured(tiny_qwen, tmp_path / "run", SHOP, "bfloat16", scheduler=local.scheduler_address)
    assert len(killed) == len(local.scheduler.workers) == 1
    assert_same_vectors(run, whole)


def test_a_run_sends_its_control_to_the_cluster_too(tiny_qwen, cluster, tmp_path):
    log, options = tmp_path / "log.jsonl", {"only": "random_init", "dtype": "bfloat16", **QUICK}
    log.write_bytes(to_json_lines(SHOP[:6]))
    address = cluster[0].scheduler_address
    edgeprobe.run(log, model=tiny_qwen, out=tmp_path / "run", scheduler=address, **options)
    whole = captured(tiny_qwen, tmp_path / "whole", SHOP[:6], "bfloat16")
    assert_same_vectors(edgeprobe.open_run(tmp_path / "run"), whole)
    control = edgeprobe.open_run(tmp_path / "run" / "random-init-0")
    expected = capture_untrained(whole._stored, 0, "cpu").folder
    assert_same_vectors(control, edgeprobe.open_run(expected))


def test_a_worker_with_other_weights_is_refused(tiny_qwen, cluster, tmp_path, monkeypatch):
    other = str(tiny_model(tmp_path / "other", seed=1))
    monkeypatch.setattr(
        "edgeprobe.capturing.corpus.TrainedWeights", lambda _, *rest: TrainedWeights(other, *rest)
    )
    with pytest.raises(EdgeprobeError, match="A worker's model is not the run's"):
        captured(tiny_qwen, tmp_path / "run", scheduler=cluster[0].scheduler_address)
    assert not len(edgeprobe.open_run(tmp_path / "run").call_numbers)


def test_a_scheduler_that_does_not_answer_gets_one_message(tiny_qwen, tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(EdgeprobeError, match="Cannot reach the Dask scheduler"):
            captured(tiny_qwen, tmp_path / "run", scheduler=f"127.0.0.1:{ours.getsockname()[1]}")
    assert not (tmp_path / "run").exists()
