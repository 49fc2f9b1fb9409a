"""The result types describe what is saved, and let mypy find a user's slips."""

import re
from pathlib import Path

import mypy.api
import pytest
from pydantic import TypeAdapter

from edgeprobe.results.files import read_results
from edgeprobe.results.run import Results

ROOT = Path(__file__).parents[2]
SLIPS = """
import edgeprobe

results = edgeprobe.run("log.json", model="m", out="run", permutations=99)
results["about"]["counts"]["pairs"] + 1
results["drect"]
results["about"]["counts"]["pair"]
edgeprobe.analyze("run", permutation=99)
edgeprobe.rollout("shop", model="m", out="log.jsonl", temperature="hot")
edgeprobe.open_rn("run")
"""


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/formats/*/*/results.json")))
def test_saved_results_have_exactly_the_declared_keys(path):
    saved = read_results(path.parent)
    assert TypeAdapter(Results).validate_python(saved, extra="forbid").keys() == saved.keys()


def test_mypy_finds_each_slip_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    (tmp_path / "slips.py").write_text(SLIPS)
    said = mypy.api.run([str(tmp_path / "slips.py"), "src"])[0]
    assert re.findall(r"slips.py:(\d+): error", said) == ["6", "7", "8", "9", "10"], said
