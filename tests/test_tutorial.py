"""The tutorial's commands, its snippet and its notebook run, here with a tiny model."""

import json
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

from support import QUICK

import edgeprobe
from edgeprobe import explaining

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", TUTORIAL)


def test_the_commands(tiny_qwen, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (sessions := tmp_path / ".claude/projects/invoicer").mkdir(parents=True)
    shutil.copy(explaining.EXAMPLE, sessions)
    printed = ""
    for command in "".join(blocks("sh")).splitlines():
        program, *words = shlex.split(command.replace("~", str(tmp_path)))
        status, out, error = cli(*words, "--model", tiny_qwen)
        assert (program, status) == ("edgeprobe", 0), error
        printed += out
    # The first block is the default model's answer, which a tiny one cannot give.
    assert all(block in printed for block in blocks("text")[1:])
    assert all(Path(page).exists() for page in re.findall(r"`(\S+\.html)`", TUTORIAL))


def test_the_snippet(tiny_qwen, monkeypatch, capsys):
    monkeypatch.setattr(edgeprobe, "explain", partial(edgeprobe.explain, model=tiny_qwen))
    exec("".join(blocks("python")), {})
    assert "output 6 centwise/UPGRADING.md" in capsys.readouterr().out


def test_the_notebook(tiny_qwen, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    monkeypatch.setattr(edgeprobe, "run", partial(edgeprobe.run, only="direct,relational", **QUICK))
    names = {}
    for cell in json.loads(Path("tutorial.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            names |= {"EXPLAINER": tiny_qwen, "PROBED": tiny_qwen}
    assert "delete_file" in names["explained"]._repr_html_()
    assert capsys.readouterr().out.count("of 4)") == 4
