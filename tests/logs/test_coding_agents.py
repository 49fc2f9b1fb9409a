"""Branches, compaction, bookkeeping and subagents, in files and in the tools' own folders."""

import json

import pytest
from support import save
from support_agent_formats import claude_code, codex, gemini_cli, openhands, stored_by_strands
from support_formats import REQUEST, STEPS, TURNS

from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE, COMPACTION_NOTE
from edgeprobe.logs.corpus import read_logs


def steps_of(trajectory):
    return [(step.call.name, step.call.arguments, step.output) for step in trajectory.steps()]


def lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\r\n" for record in records), "utf-8-sig")
    return path


def test_claude_code_keeps_the_last_branch_across_a_compaction(tmp_path):
    records = claude_code(TURNS)
    abandoned = claude_code([[("delete", {}, "gone")]], "x")[1:]
    abandoned[0]["parentUuid"] = "m2"
    boundary = {"type": "system", "uuid": "b", "parentUuid": None, "logicalParentUuid": "m6"}
    summary = {"type": "user", "sessionId": "s", "uuid": "c", "parentUuid": "b"}
    summary |= {"isCompactSummary": True, "message": {"role": "user", "content": "So far: W1002"}}
    records[7]["parentUuid"] = "c"
    snapshot = {"type": "file-history-snapshot", "snapshot": {}}
    every = [snapshot, *records[:3], *abandoned, *records[3:7], boundary, summary, *records[7:]]
    corpus = read_logs(lines(tmp_path / "s.jsonl", every))
    (found,) = corpus.trajectories
    assert steps_of(found) == STEPS
    assert [m.content for m in found.messages if m.written_by == "user"] == [REQUEST]
    assert corpus.notes == {ABANDONED_NOTE: 2, BOOKKEEPING_NOTE: 2, COMPACTION_NOTE: 1}
    assert corpus.oracle == "origin"


@pytest.mark.parametrize("file", ["s.jsonl", "s/subagents/agent-a1.jsonl"])
def test_a_claude_code_subagent_is_linked_to_the_call_that_started_it(tmp_path, file):
    parent = claude_code([[("Read", {}, "text")], [("Task", {"prompt": REQUEST}, "did it")]])
    child = claude_code(TURNS, "k", isSidechain=True, agentId="a1")
    lines(tmp_path / file, child)
    lines(tmp_path / "s.jsonl", [*parent[:-1], *child * (file == "s.jsonl"), parent[-1]])
    first, second = read_logs(tmp_path).trajectories
    assert [step[0] for step in steps_of(first)] == ["Read", "Task"]
    assert steps_of(second) == STEPS
    assert (second.task_id, second.meta) == ("s", {"parent": "s", "parent_call": "1"})


def test_codex_drops_a_rolled_back_turn_and_links_a_subagent(tmp_path):
    spawn = [[("spawn_agent", {}, '{"agent_id": "child-7"}')]]
    rollback = {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}}
    context = {"type": "message", "role": "user", "content": "<skill>Be brief.</skill>"}
    meta, *said = codex(spawn)
    undone = codex([[("rm", {}, "")]])[1:]
    told = {"type": "response_item", "payload": context}
    lines(tmp_path / "2026/01/02/rollout-a.jsonl", [meta, told, *said, *undone, rollback])
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "s"}}}
    lines(tmp_path / "2026/01/02/rollout-b.jsonl", codex(TURNS, id="child-7", source=source))
    corpus = read_logs(tmp_path)
    parent, child = corpus.trajectories
    assert steps_of(parent) == spawn[0]
    assert [m.written_by for m in parent.messages[:2]] == ["harness", "user"]
    assert child.meta == {"parent": "s", "parent_call": "0"}
    assert corpus.notes == {ABANDONED_NOTE: len(undone)}


def test_gemini_cli_replaces_and_rewinds_messages(tmp_path):
    *said, last = gemini_cli(TURNS)["messages"]
    header, wrong = {"sessionId": "s", "projectHash": "p"}, {**said[1], "id": "wrong"}
    records = [header, *said, wrong, {"$rewindTo": "wrong"}, {**last, "toolCalls": []}, last]
    corpus = read_logs(lines(tmp_path / "session.jsonl", [*records, {"$set": {"summary": "x"}}]))
    assert steps_of(corpus.trajectories[0]) == STEPS
    assert corpus.notes == {ABANDONED_NOTE: 1}


@pytest.mark.parametrize(
    ("write", "name"),
    [(openhands, "events/{}.json"), (stored_by_strands, "messages/message_{}.json")],
)
def test_a_folder_with_a_file_an_event_is_one_session_in_numeric_order(tmp_path, write, name):
    for number, event in enumerate(write(TURNS * 3)):
        (path := tmp_path / "session" / name.format(number)).parent.mkdir(
            parents=True, exist_ok=True
        )
        save(path, event)
    (found,) = read_logs(tmp_path).trajectories
    assert steps_of(found) == STEPS * 3


def test_mini_swe_agent_runs_a_reply_with_exactly_one_command():
    texts = [
        "```bash\nls\n```\n```bash\npwd\n```",
        "One, please.",
        "Go.\n```bash\nls src\n```",
        "a.py",
    ]
    messages = [{"role": ("assistant", "user")[k % 2], "content": t} for k, t in enumerate(texts)]
    (found,) = read_logs(
        {"trajectory_format": "mini-swe-agent-1", "messages": messages}
    ).trajectories
    assert steps_of(found) == [("bash", {"command": "ls src"}, "a.py")]
