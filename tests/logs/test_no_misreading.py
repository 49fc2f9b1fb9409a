"""What could be misread in silence is read right, counted, or refused."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import DATA, answer, ask, real_data, save
from support_formats import CHAT, STEPS

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs

USER = {"role": "user", "content": "Go."}
EXPECTED = DATA / "cases/expected.json"
CASES = json.loads(EXPECTED.read_text("utf-8")) if EXPECTED.exists() else {"expected.json": None}


def steps_of(record):
    (found,) = read_logs(record).trajectories
    return [(step.call.name, step.call.arguments, step.output) for step in found.steps()]


@pytest.mark.parametrize("name", CASES)
def test_each_shared_case_gives_its_expected_answer(name):
    found, expected = read_logs(real_data(f"cases/{name}")).trajectories, CASES[name]
    arguments = [[step.call.arguments for step in t.steps()] for t in found]
    assert (len(found), sum(map(len, arguments))) == (expected["trajectories"], expected["calls"])
    assert [[[e.source, e.target] for e in find_edges(t, "origin")] for t in found] == expected[
        "edges"
    ]
    assert arguments == expected.get("arguments", arguments)


def span(name, start, end, parent, **attributes):
    times = {"start_time": start, "end_time": end}
    return {
        "trace_id": "t",
        "span_id": name,
        "parent_id": parent,
        **times,
        "attributes": attributes,
    }


def test_a_subagents_tool_spans_stay_out_of_its_parent():
    def tool(name, start, end, parent, given, result):
        fields = {"name": name, "call.arguments": json.dumps(given), "call.result": result}
        attributes = {f"gen_ai.tool.{key}": value for key, value in fields.items()}
        return span(
            name, start, end, parent, **attributes, **{"gen_ai.operation.name": "execute_tool"}
        )

    agent = {"gen_ai.operation.name": "invoke_agent"}
    parent, child = read_logs(
        [
            span("main", 1, 20, None, **agent),
            tool("list", 2, 3, "main", {}, "nothing"),
            tool("delegate", 4, 10, "main", {}, "fine"),
            span("helper", 5, 9, "delegate", **agent),
            tool("peek", 6, 7, "helper", {}, "KEY-4471"),
            tool("use", 11, 12, "main", {"key": "KEY-4471"}, "ok"),
        ]
    ).trajectories
    assert [step.call.name for step in parent.steps()] == ["list", "delegate", "use"]
    assert not find_edges(parent)
    assert child.meta == {"parent": parent.id, "parent_call": "1"}


def test_calls_that_are_written_as_text():
    said = [
        '[Find Order(item name="a, b)", n=2), Ping()]',
        json.dumps([{"name": "Find Order", "results": 7}, {"name": "Ping", "results": 8}]),
    ]
    turns = [
        {"from": who, "value": text} for who, text in zip(("assistant", "tool"), said, strict=True)
    ]
    found = steps_of({"conversations": [{"from": "user", "value": "Go."}, *turns]})
    assert [step[:2] for step in found] == [
        ("Find Order", {"item name": "a, b)", "n": 2}),
        ("Ping", {}),
    ]
    assert ["7" in found[0][2], "8" in found[0][2], "8" in found[1][2]] == [True, False, True]
    chat = """USER: Go.
ASSISTANT: <functioncall> {"name": "f", "arguments": '{"x": 1}'} <|endoftext|>
FUNCTION RESPONSE: ok"""
    assert steps_of({"system": "SYSTEM: Help.", "chat": chat}) == [("f", {"x": 1}, "ok")]


def anthropic(*blocks):
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    return [USER, {"role": "assistant", "content": [call]}, {"role": "user", "content": [*blocks]}]


def test_documents_and_search_results_reach_the_model():
    document = {"type": "document", "source": {"type": "text", "data": "first"}}
    hit = {
        "type": "search_result",
        "source": "site",
        "content": [{"type": "text", "text": "second"}],
    }
    result = {"type": "tool_result", "tool_use_id": "a", "content": [document, hit]}
    compaction = {"type": "compaction", "content": "summary"}
    assert steps_of(anthropic(result, compaction)) == [("f", {}, "first\nsite\nsecond")]


def test_responses_tool_search_references_namespaces_and_null_arguments():
    tools = [{"type": "function", "name": "ping", "parameters": {}}]
    items = [
        USER,
        {"type": "item_reference", "id": "x"},
        {"type": "tool_search_call", "call_id": "s", "arguments": {"query": "p"}},
        {"type": "tool_search_output", "call_id": "s", "tools": tools},
        {"type": "function_call", "call_id": "a", "name": "ping", "arguments": "null"},
    ]
    record = {"input": items, "tools": [{"type": "namespace", "name": "net", "tools": tools}]}
    assert steps_of(record) == [
        ("tool_search", {"query": "p"}, json.dumps(tools)),
        ("ping", {}, None),
    ]
    assert [t["function"]["name"] for t in read_logs(record).trajectories[0].tools] == ["ping"]


def test_langchain_content_blocks():
    blocks = [
        {"type": "reasoning", "reasoning": "Hm."},
        {"type": "tool_call", "id": "a", "name": "f", "args": {"x": 1}},
    ]
    said = [
        {"type": "ai", "content": blocks},
        {"type": "tool", "tool_call_id": "a", "content": "ok"},
    ]
    assert steps_of([{"type": "human", "content": "Go."}, *said]) == [("f", {"x": 1}, "ok")]


def test_an_unknown_kind_is_counted_unless_it_could_be_a_call():
    result = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
    notes = read_logs(anthropic(result, {"type": "sticker", "colour": "red"})).notes
    assert notes == {"content blocks of the unknown kind 'sticker' (left out)": 1}
    with pytest.raises(EdgeprobeError, match=r"'robot'.*may be a call"):
        read_logs(anthropic(result, {"type": "robot", "input": {}}))


def test_tables_read_as_their_rows_do_without_arrows_padding(tmp_path):
    chat = [USER, ask(("a", "f", {"x": 1})), answer("a", "ok"), ask(("b", "g", {"y": {"z": "w"}}))]
    pq.write_table(table := pa.Table.from_pylist([{"messages": chat}]), tmp_path / "rows.parquet")
    for given in (tmp_path / "rows.parquet", table.to_pylist(), table.to_pandas()):
        assert steps_of(given) == [("f", {"x": 1}, "ok"), ("g", {"y": {"z": "w"}}, None)]
    assert steps_of(pd.DataFrame([{"messages": json.dumps(CHAT), "reward": float("nan")}])) == STEPS
    # A null that the agent wrote itself stays.
    assert steps_of([USER, ask(("a", "f", {"x": None}))]) == [("f", {"x": None}, None)]


def padded(*rows, **fields):
    """Store rows of calls in Arrow. Return the arguments read and the nulls dropped."""
    chats = [[USER, *(ask(("a", name, given)) for name, given in row)] for row in rows]
    corpus = read_logs(pa.Table.from_pylist([{"messages": c, **fields} for c in chats]).to_pylist())
    dropped = corpus.notes.get("nulls with which Arrow padded calls and results (dropped)", 0)
    return [step.call.arguments for t in corpus.trajectories for step in t.steps()], dropped


def test_only_a_null_under_another_tools_key_is_padding():
    assign, unassign = {"ticket": 1, "to": "Ada"}, {"ticket": 1, "to": None}
    assert padded([("assign", unassign)]) == ([unassign], 0)
    assert padded([("assign", assign), ("assign", unassign)]) == ([assign, unassign], 0)
    rows = [("assign", assign), ("assign", unassign)], [("find", {"text": "x"})]
    assert padded(*rows) == ([assign, unassign, {"text": "x"}], 4)


def test_a_tools_schema_says_which_nulls_it_could_have_been_sent():
    tools = [{"name": "assign", "parameters": {"properties": {"to": {"type": "string"}}}}]
    calls = [("assign", {"to": None}), ("mail", {"to": "Ada", "text": "x"})]
    assert padded(calls, tools=tools) == ([given for _, given in calls], 1)


def test_a_chat_message_may_name_its_author():
    marked = [{**USER, "author": author} for author in ("content", "user", "Ada", {"id": 1})]
    corpus = read_logs([[*marked, {"role": "assistant", "author": "user", "content": "Hi."}]])
    authors = [message.written_by for message in corpus.trajectories[0].messages]
    assert authors == ["content", "user", "user", "user", "assistant"]
    assert [count for note, count in corpus.notes.items() if '"author"' in note] == [2]


def test_an_unknown_format_says_what_was_seen_and_advises_nothing_useless(cli, tmp_path):
    path = save(tmp_path / "log.json", {"turns": [{"speaker": "bot", "did": "x"}]})
    for flags in ([], ["--skip-bad"]):
        status, _, error = cli("graph", path, *flags)
        assert status == 1
        assert all(words in error for words in ("unknown format", "turns", "own_format.py"))
        assert "Mend" not in error
        assert "--skip-bad" not in error


def test_a_log_with_no_call_says_what_it_holds_and_fails(cli, tmp_path, tiny_qwen):
    path = save(tmp_path / "log.json", [USER, {"role": "assistant", "content": "Action: look"}])
    for command in (["explain"], ["run", "--out", tmp_path / "run"]):
        status, _, error = cli(*command, path, "--model", tiny_qwen)
        assert status == 1
        assert "1 user, 1 assistant messages" in error
