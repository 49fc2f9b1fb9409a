"""The short examples run, and need only public names."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import edgeprobe

PRINTS = {
    "own_oracle": r"\d\d edges, AUROC 0\.\d+",
    "own_method": r"output of call 0: \d+\.0\noutput of call 1: 0",
    "own_scorer": r"AUROC 0\.\d+ \[.*\] p \d\.\d+",
    "own_site": r"\(\d+, 4, 32\)",
    "own_format": r"0 +1 +True",
    "own_experiment": r"AUROC 0\.\d+",
    "loaded_model": r"AUROC 0\.\d+ with weights:",
}


@pytest.mark.parametrize("name", PRINTS)
def test_an_example(name, tiny_qwen, tmp_path, monkeypatch, capsys):
    path = Path(__file__).parents[1] / "examples" / f"{name}.py"
    text = path.read_text("utf-8")
    assert len(text.splitlines()) < 30
    assert set(re.findall(r"edgeprobe\.(\w+)", text)) <= set(edgeprobe.__all__)
    assert not re.search(r"\._(?!_)", text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path), str(tiny_qwen)])
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out)
