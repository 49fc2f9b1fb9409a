"""Folders, bad records, limits and a user's own edges."""

import gzip
import json
import sys
import zipfile
from types import SimpleNamespace

import pytest
from support import answer, ask, save
from support_formats import ANTHROPIC, CHAT

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs import checks
from edgeprobe.logs.corpus import Corpus, read_logs
from edgeprobe.logs.formats.apis import openai_chat


def test_a_folder_is_read_in_order_and_what_is_left_out_is_counted(tmp_path, caplog):
    (tmp_path / "more" / "run").mkdir(parents=True)
    save(tmp_path / "z.json", {"id": "z", "messages": CHAT})
    packed = gzip.compress(json.dumps({"id": "a", "messages": ANTHROPIC}).encode())
    (tmp_path / "more" / "a.jsonl.gz").write_bytes(packed)
    save(tmp_path / "config.json", {"seed": 1})
    (tmp_path / "notes.txt").write_text("hello")
    for name in ("manifest.json", "tokens.safetensors", "trajectories.jsonl"):
        save(tmp_path / "more" / "run" / name, CHAT)
    corpus = read_logs([tmp_path, tmp_path / "z.json"])
    assert [t.id for t in corpus.trajectories] == ["z", "a"]
    assert [file.name for file in corpus.files] == ["z.json", "a.jsonl.gz"]
    assert sorted(corpus.notes.values()) == [1, 2]
    assert "config.json" in caplog.text


def test_bad_records_are_named_or_skipped_and_counted(tmp_path, caplog):
    good = json.dumps({"messages": CHAT})
    lines = [
        good,
        good[:50],
        good,
        "Traceback",
        '{"messages": [{"role": "robot"}]}',
        good,
        good[:-9],
    ]
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(lines) + "\n")
    with pytest.raises(EdgeprobeError, match=r"log\.jsonl.*line 2"):
        read_logs(path)
    corpus = read_logs(path, skip_bad=True)
    assert [t.origin for t in corpus.trajectories] == [f"log.jsonl, line {n}" for n in (1, 3, 6)]
    assert corpus.notes == {"bad records (left out)": 4}
    assert "line 5: message 1: role 'robot'" in caplog.text


def test_a_broken_message_costs_its_whole_conversation(tmp_path):
    lines = [json.dumps(message) for message in CHAT]
    (tmp_path / "log").write_text("\n".join([*lines[:2], lines[2][:-5], *lines[3:]]))
    with pytest.raises(EdgeprobeError, match="No record could be read"):
        read_logs(tmp_path / "log", skip_bad=True)


def test_a_text_block_without_its_string_is_named(tmp_path):
    broken = [{"role": "user", "content": [{"type": "text", "text": None}]}, *CHAT]
    with pytest.raises(EdgeprobeError, match="'text' holds no string under 'text'"):
        read_logs(save(tmp_path / "log.json", broken))


def test_a_file_with_no_calls_says_what_was_sought(tmp_path, caplog):
    corpus = read_logs(save(tmp_path / "talk.json", CHAT[:1]))
    assert corpus.notes["files with no tool calls"] == 1
    assert (
        'talk.json was read as openai-chat, looking for assistant messages with "tool_calls"'
        in caplog.text
    )


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    nested = "[" * checks.NESTING + "]" * checks.NESTING
    with pytest.raises(EdgeprobeError, match="nested too deeply"):
        read_logs([[ask(("a", "f", f'{{"x": {nested}}}'))]])
    many = [ask(("a", "f", {})), answer("a", "ok")] * checks.CALLS
    assert len(read_logs([many]).trajectories[0].steps()) == checks.CALLS
    with pytest.raises(EdgeprobeError, match="more calls than the limit"):
        read_logs([many + many[:2]])
    monkeypatch.setattr("edgeprobe.logs.checks.FILE_BYTES", 1000)
    for data in (b" " * 1001, gzip.compress(b" " * 1001)):
        (tmp_path / "log").write_bytes(data)
        with pytest.raises(EdgeprobeError, match="more than the limit"):
            read_logs(tmp_path / "log")


def test_an_eval_log_without_the_extra_says_how_to_get_it(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "log.eval", "w") as archive:
        archive.writestr("header.json", "{}")
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    with pytest.raises(EdgeprobeError, match="pip install inspect-ai"):
        read_logs(tmp_path / "log.eval")


@pytest.mark.parametrize("given", [{"x": [[0, 3]]}, {"graphs": [{"id": "x", "edges": [[0, 3]]}]}])
def test_a_users_own_edges(tmp_path, given):
    record = {"id": "x", "messages": CHAT, "edges": [[1, 3]]}
    assert read_logs([record]).trajectories[0].edges[0].source == 1
    corpus = read_logs([record], edges=save(tmp_path / "edges", given))
    assert [(edge.source, edge.target) for edge in corpus.trajectories[0].edges] == [(0, 3)]
    assert corpus.oracle == "provided"
    with pytest.raises(EdgeprobeError, match="must run forward among 4 calls"):
        read_logs([record], edges=save(tmp_path / "edges", {"x": [[0, 4]]}))


def test_the_default_oracle_is_origin_unless_a_users_format_names_its_own():
    reader = SimpleNamespace(fit=openai_chat.fit, read=openai_chat.read)
    assert read_logs([CHAT]).oracle == read_logs([CHAT], format=reader).oracle == "origin"
    reader.ORACLE = "typed"
    assert read_logs([CHAT], format=reader).oracle == "typed"


def test_a_corpus_knows_each_trajectorys_file_and_how_much_was_not_read(tmp_path):
    first = save(tmp_path / "a.json", [CHAT, [{"role": "robot"}], CHAT])
    (tmp_path / "b.json").write_bytes(b"\x1f\x8b damaged")
    last = save(tmp_path / "c.json", CHAT)
    corpus = read_logs(tmp_path, skip_bad=True)
    assert (corpus.paths, corpus.unread) == ([first, first, last], 2)
    assert read_logs([CHAT]).paths == [None]
    assert Corpus(corpus.trajectories).paths == [None] * 3


def test_a_subagents_prompt_is_found_behind_the_harnesss_text():
    ours = {"format": "edgeprobe-trajectory", "version": 2}
    calls = [{"name": "task", "arguments": {"prompt": text}} for text in ("Sweep.", "Dust.")]
    parent = {**ours, "id": "main", "messages": [{"role": "assistant", "calls": calls}]}
    messages = [
        {"role": "user", "author": "harness", "content": "It is Monday."},
        {"role": "user", "author": "agent", "content": "Dust."},
    ]
    child = {**ours, "id": "sub", "meta": {"parent": "main"}, "messages": messages}
    assert read_logs([parent, child]).trajectories[1].meta["parent_call"] == "1"
