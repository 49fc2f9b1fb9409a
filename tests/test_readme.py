"""The commands and snippets of the README and the first run work, with a tiny model and log."""

import re
import shutil
import socket
import textwrap
from functools import partial
from pathlib import Path

import pytest
from support import QUICK
from support_docs import ROOT, blocks_in, commands_in

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.models import loading

# The experiments have tests of their own.
ANALYSIS = {"only": "direct", **QUICK}
FLAGS = [f"--{name}={value}" for name, value in ANALYSIS.items()]
ADDED = {
    "analyze": FLAGS,
    "demo": [*FLAGS, "--tasks=4"],
    "replicate": ["--dry-run", "--data=no-benchmarks"],
    "run": FLAGS,
}


@pytest.fixture(params=["README.md", "docs/first-run.md"])
def page(request):
    return request.param


@pytest.fixture
def readers_folder(page, tiny_qwen, tmp_path, monkeypatch):
    """The working folder. Each log that the page names with no folder is there."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    Path("no-benchmarks").mkdir()
    code = "".join(blocks_in(page, r"\w+"))
    for name in re.findall(r"""[ "']([\w-]+\.jsonl?)\b""", code):
        Path(name).write_bytes(to_json_lines(shop_corpus(4)))
    tiny = loading.locate(str(tiny_qwen), None)
    monkeypatch.setattr(loading, "locate", lambda name, revision: tiny)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"Needs {host}"))


def test_the_commands_and_snippets(page, readers_folder, cli, monkeypatch):
    commands = commands_in(page)
    # However a command is written, it must not be passed over.
    code = re.sub(r"#.*", "", "".join(blocks_in(page, r"(?!text)\w+")))
    assert len(commands) == len(re.findall(r"(?<!from )\bedgeprobe +[a-z-]", code)) > 0
    for words in commands:
        status, out, error = cli(*words, *ADDED.get(words[0], ()))
        assert status == 0, (words, error)
        assert out.strip(), words
    for name in ("analyze", "run"):
        monkeypatch.setattr(edgeprobe, name, partial(getattr(edgeprobe, name), **ANALYSIS))
    names = {}
    for snippet in blocks_in(page, "py(?:thon)?"):
        exec(textwrap.dedent(snippet), names)
