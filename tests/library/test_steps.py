"""`graph`, `convert`, `capture` and `merge` as functions."""

import json
import pkgutil

import numpy as np
import pytest
from support import QUICK

import edgeprobe
from edgeprobe.agents.shop import shop_corpus

TASKS = shop_corpus(3)


def test_no_public_name_is_also_a_submodule():
    submodules = {module.name for module in pkgutil.iter_modules(edgeprobe.__path__)}
    assert "capturing" in submodules
    assert not submodules & set(edgeprobe.__all__)


def test_graph_returns_what_the_command_prints_for_a_converted_file(cli, tmp_path):
    log = tmp_path / "log.jsonl"
    for _ in range(2):
        converted = edgeprobe.convert(TASKS, out=str(log))
    assert [task.messages for task in converted] == [task.messages for task in TASKS]
    summary = edgeprobe.graph(log, oracle="provided", against="value")
    assert summary["direct"] == sum(len(task.edges) for task in TASKS) > 0
    printed = cli("graph", log, "--oracle", "provided", "--against", "value", "--json")[1]
    assert json.loads(printed) == summary
    with pytest.raises(edgeprobe.EdgeprobeError, match="holds trajectories that these logs do not"):
        edgeprobe.convert(TASKS[:1], out=log)


def test_graph_takes_an_oracle_of_the_users():
    def first_two(trajectory):
        return [(0, 1)]

    summary = edgeprobe.graph(TASKS, oracle=first_two, against=first_two)
    assert [graph["edges"] for graph in summary["graphs"]] == [[[0, 1]]] * len(TASKS)
    assert (summary["oracle"], summary["agreement"]["f1"]) == ("first_two", 1)


def test_parts_captured_after_a_run_merge_into_its_vectors(tiny_qwen, tmp_path):
    options = {"model": tiny_qwen, "only": ["position"], "dtype": "float32", **QUICK}
    edgeprobe.run(TASKS, out=tmp_path / "whole", **options)
    whole = edgeprobe.capture(TASKS, out=tmp_path / "whole", **options)
    parts = [
        edgeprobe.capture(TASKS, out=tmp_path / "split", shard=shard, **options)
        for shard in ("1/2", "2/2")
    ]
    assert sum(len(part.call_numbers) for part in parts) == len(whole.call_numbers)
    merged = edgeprobe.merge(str(tmp_path / "split"))
    np.testing.assert_allclose(merged.residuals(), whole.residuals(), atol=1e-4)
    with pytest.raises(edgeprobe.EdgeprobeError, match="K/N"):
        edgeprobe.capture(TASKS, out=tmp_path / "other", shard="3/2", **options)
