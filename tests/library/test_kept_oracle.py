"""Repeating a run with no oracle named keeps the folder's own."""

import pytest
from support import QUICK

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.store.manifest import read_settings


def neighbours(trajectory):
    return [(k, k + 1) for k in range(len(trajectory.steps()) - 1)]


@pytest.mark.parametrize(("oracle", "name"), [("value", "value"), (neighbours, "neighbours")])
def test_a_repeated_run_keeps_its_oracle(oracle, name, tiny_qwen, tmp_path):
    options = {"model": tiny_qwen, "out": tmp_path, "only": ["position"], **QUICK}
    edgeprobe.run(shop_corpus(4), oracle=oracle, **options)
    assert edgeprobe.run(shop_corpus(4), **options)["about"]["settings"]["oracle"] == name


def test_a_dry_run_keeps_it_and_a_forced_run_of_other_logs_does_not(cli, tiny_qwen, tmp_path):
    log, out = tmp_path / "log.jsonl", tmp_path / "run"
    log.write_bytes(to_json_lines(shop_corpus(3)))
    words = log, "--model", tiny_qwen, "--out", out
    assert cli("capture", *words, "--oracle", "typed")[0] == 0
    assert "typed oracle" in cli("run", *words, "--dry-run")[1]
    assert cli("capture", *words, "--limit", 2, "--force")[0] == 0
    assert read_settings(out).oracle == "origin"
