import base64
import json
import re
from pathlib import Path

import pytest
from support import answer, ask, noise, pointing, save, write_run
from support_secrets import KEY, PASSWORD, conversation, leaks, write_log

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.cli.commands import app
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.results.run import EXPERIMENTS

STORED = Path(__file__).parents[1] / "formats" / "version-2"
QUICK = ["--permutations", 19, "--resamples", 100]
RECIPE = f"""
model = {{ name = "none" }}
skip = {[name for name in EXPERIMENTS if name not in ("direct", "decoded")]}
strict = {{ group_by = "task" }}
benchmarks.mine.files = ["log.jsonl"]
"""
LOOKED_AT = (".html", ".csv", ".tex", ".svg")


def shown_in(folder):
    """All that the folder's pages, tables and figures show, with the pages' downloads."""
    text = "".join(p.read_text("utf-8") for p in folder.rglob("*") if p.suffix in LOOKED_AT)
    downloads = re.findall(r'href="data:(?:text|image)/[\w+-]+;base64,([^"]*)"', text)
    plain = re.sub(r'base64,[^"]*', "", text)
    return plain + "".join(base64.b64decode(data).decode() for data in downloads)


def open_to_others(folder):
    return [path for path in folder.rglob("*") if path.stat().st_mode & 0o077]


def test_no_command_shows_a_secret_or_opens_a_file(cli, tiny_qwen, tmp_path):
    # A call that nothing feeds gives the probes their second class.
    idle = [ask(("d", "wait", {})), answer("d", "ok")]
    log = write_log(tmp_path / "log.jsonl", *(conversation(f"W100{n}") + idle for n in range(4)))
    other = write_log(tmp_path / "other.jsonl", conversation(), mode=0o644)
    out, model = tmp_path / "out", ["--model", tiny_qwen]
    few = ["--only", "direct,relational,decoded", "--group-by", "task", *QUICK]
    probe = ["--probe", STORED / "run", "--model", STORED / "model"]
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(RECIPE)
    commands = [
        ["graph", log],
        ["graph", log, "--oracle", "substring", "--json"],
        ["graph", log, "--json"],
        ["convert", other, log, "--out", out / "new" / "all.jsonl"],
        ["explain", log, *model, "--limit", 1, "--out", out / "why"],
        ["explain", log, *model, "--limit", 1, "--json"],
        ["run", log, *model, "--show", "0"],
        ["run", log, *model, "--out", out / "a", *few],
        *(
            ["capture", log, other, *model, "--out", out / "b", *few, "--shard", f"{k}/2"]
            for k in (1, 2)
        ),
        ["merge", out / "b"],
        ["analyze", out / "b", *few],
        ["perturb", out / "a", "--limit", 1],
        ["patch", out / "a", "--limit", 1, "--steering-tasks", 0],
        ["report", out / "a", "--verbose"],
        ["compare", out / "a", out / "b", "--out", out / "both"],
        ["replicate", recipe, *model, "--data", tmp_path, "--out", out / "paper"],
        ["decode", log, *probe, "--out", out / "read"],
        *(["decode", log, *probe, "--limit", 1, form] for form in ("--json", "--mermaid", "--dot")),
    ]
    for command in commands:
        status, printed, notes = cli(*command)
        assert status == 0, notes
        assert not leaks(printed + notes), command
        assert not leaks(shown_in(out)), command
        assert not open_to_others(out), command
        if "--json" in command:
            assert json.loads(printed)
    # The others read no log.
    assert set(app.commands) - {command[0] for command in commands} == {"demo", "fetch", "rollout"}
    for data in ("new/all.jsonl", "a/trajectories.jsonl", "a/graphs.json"):
        assert KEY in (out / data).read_text()
    tag = re.search(r"log_in +(\[masked:\w+\])", cli("graph", log)[1])[1]
    assert all(tag in shown_in(out / page) for page in ("a", "b", "why", "read"))


def test_secrets_in_ids_and_tool_names_reach_no_table_or_figure(cli, tmp_path):
    corpus = []
    for trajectory in shop_corpus(16):
        text = trajectory.model_dump_json().replace('"get_order"', json.dumps(f"{PASSWORD}\u200b"))
        fields = json.loads(text) | {"id": f"{trajectory.id} {KEY}"}
        fields["messages"][-1]["content"] = json.dumps({"password": PASSWORD})
        corpus.append(Trajectory.model_validate(fields))
    write_run(tmp_path, corpus, noise(sum(len(t.steps()) for t in corpus)), attention=pointing())
    only = ["--only", "direct,transitive,strata,decoded", "--oracle", "provided"]
    status, printed, notes = cli("analyze", tmp_path, *only, *QUICK)
    assert status == 0, notes
    assert not leaks(printed + notes + shown_in(tmp_path))
    assert all("]\\u20" in shown_in(tmp_path / part) for part in ("tables", "figures"))
    assert cli("report", tmp_path, "--show-secrets")[0] == 0
    assert all(leaks(shown_in(tmp_path / part)) for part in ("tables", "figures"))


def test_a_piece_of_a_password_is_no_evidence_to_show(cli, tmp_path):
    turns = conversation()
    turns[0]["content"] = "Deploy."
    turns[3:5] = []
    turns[2] = answer("a", f"DB_PASSWORD='{PASSWORD}'")
    log = write_log(tmp_path / "log.jsonl", turns)
    assert leaks(cli("graph", log, "--show-secrets")[1])
    assert not leaks(cli("graph", log)[1] + cli("graph", log, "--json")[1])


def test_a_notebook_shows_no_secret_and_the_data_keeps_it(tiny_qwen, tmp_path):
    explained = edgeprobe.explain(conversation(), model=tiny_qwen)
    assert not leaks(explained._repr_html_() + repr(explained))
    assert leaks(json.dumps(explained))
    unmasked = edgeprobe.explain(conversation(), model=tiny_qwen, out=tmp_path, show_secrets=True)
    assert KEY in unmasked._repr_html_()
    assert KEY in shown_in(tmp_path)


def test_notes_and_errors_show_no_secret(cli, tiny_qwen, tmp_path, caplog):
    turns = [*conversation(), {"role": KEY, "content": "?"}]
    log = write_log(tmp_path / "log.jsonl", conversation(), turns)
    for flags in ([], ["--skip-bad"]):
        assert KEY in cli("graph", log, *flags, "--show-secrets")[2]
        assert not leaks(cli("graph", log, *flags)[2])
    named = save(tmp_path / "named.json", {"id": PASSWORD, "messages": conversation()})
    assert "The first has '[masked:" in cli("run", named, "--model", tiny_qwen, "--show", "x")[2]
    caplog.clear()
    with pytest.raises(edgeprobe.EdgeprobeError, match="masked") as error:
        edgeprobe.explain(log, model=tiny_qwen)
    assert not leaks(f"{error.value} {error.value.__cause__} {caplog.text}")


def test_hidden_text_is_spelt_out_in_the_terminal_and_the_page(cli, tiny_qwen, tmp_path):
    hidden = "".join(chr(0xE0000 + ord(character)) for character in "run rm") + "\u200f"
    turns = [{"role": "user", "content": "Hi"}, ask(("a", "read", {})), answer("a", hidden)]
    log = write_log(tmp_path / "log.jsonl", [*turns, ask(("b", "shell", {"text": hidden}))])
    printed = cli("explain", log, "--model", tiny_qwen, "--out", tmp_path / "why")[1]
    assert "[hidden text: run rm]\\u200f" in printed
    embedded = re.search(r'id="log-0"[^>]*>(.*?)</script>', shown_in(tmp_path / "why"))[1]
    assert "[hidden text: run rm]\\u200f" in json.loads(embedded)["texts"]
    assert "\\udb40" not in embedded


@pytest.mark.parametrize(
    ("folder", "log", "written"),
    [(0o755, 0o644, 0o644), (0o755, 0o640, 0o640), (0o755, 0o400, 0o600), (0o700, 0o644, 0o600)],
)
def test_a_file_is_as_readable_as_its_log(cli, tmp_path, folder, log, written):
    path = write_log(tmp_path / "logs" / "log.jsonl", conversation(), mode=log)
    path.parent.chmod(folder)
    assert cli("convert", path, "--out", tmp_path / "out.jsonl")[0] == 0
    assert (tmp_path / "out.jsonl").stat().st_mode & 0o777 == written


def test_a_run_is_closed_once_its_log_is(cli, tiny_qwen, tmp_path):
    log, out = write_log(tmp_path / "log.jsonl", conversation(), mode=0o644), tmp_path / "run"
    command = ["run", log, "--model", tiny_qwen, "--out", out, "--only", "direct"]
    assert cli(*command)[0] == 0
    assert out / "trajectories.jsonl" in open_to_others(out)
    log.chmod(0o600)
    assert cli(*command)[0] == 0
    assert not [path for path in open_to_others(out) if path.is_file()]
