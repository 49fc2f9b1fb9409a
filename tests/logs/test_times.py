"""Each reader gives a turn with calls the time that its log has for it."""

import pytest
from support_authors import read_one

from edgeprobe.logs.times import iso_time

NOON, LATER = "2026-03-01T12:00:00.000Z", "2026-03-01T12:00:05.000Z"
SECONDS = 1_772_366_400
AT_NOON = {"timestamp": NOON}

USE = {"type": "tool_use", "id": "c", "name": "find", "input": {}}
BLOCKS = {"role": "assistant", "content": [USE]}
CHAT = {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": "{}"}}]}
PARTS = {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]}
ITEM = {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"}

LOGS = {
    "openai-chat": [{"role": "user", "content": "Go.", "timestamp": LATER}, CHAT | AT_NOON],
    "claude-code": [{"type": "assistant", "sessionId": "s", "message": BLOCKS, **AT_NOON}],
    "codex": [
        {"type": "response_item", "payload": ITEM, **AT_NOON},
        {"type": "response_item", "payload": ITEM | {"call_id": "d"}, "timestamp": LATER},
    ],
    "gemini-cli": [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "m", "type": "gemini", "toolCalls": [{"id": "c", "name": "find"}], **AT_NOON},
        {"$set": {"messages": [{"id": "n", "type": "gemini", "content": PARTS["parts"]}]}},
    ],
    "qwen-code": [{"type": "assistant", "uuid": "u", "sessionId": "s", "message": PARTS} | AT_NOON],
    "openhands": [{"source": "agent", "action": "run", "args": {"command": "ls"}, **AT_NOON}],
    "openhands sdk": [
        {"source": "agent", "kind": "ActionEvent", "tool_call_id": "c", "tool_call": ITEM} | AT_NOON
    ],
    "openhands acp": [
        {"source": "agent", "kind": "ACPToolCallEvent", "tool_call_id": "c", "title": "find"} | time
        for time in (AT_NOON, {"timestamp": LATER})
    ],
    "mini-swe-agent": {
        "trajectory_format": "mini-swe-agent-1.1",
        "messages": [CHAT | {"extra": {"timestamp": float(SECONDS)}}],
    },
    "opencode": {
        "info": {"id": "s"},
        "messages": [
            {
                "info": {"role": "assistant", "time": {"created": SECONDS * 1000}},
                "parts": [{"type": "tool", "tool": "find", "state": {"status": "running"}}],
            }
        ],
    },
    "copilot-cli": [
        {"type": "assistant.message", "data": {"toolRequests": [{"name": "find"}]}, **AT_NOON}
    ],
    "pi": [
        {"type": "session", "id": "s", "cwd": "/"},
        {"type": "message", "message": BLOCKS | {"content": [USE | {"type": "toolCall"}]}}
        | AT_NOON,
    ],
    "cline": {
        **{"version": 1, "updated_at": LATER, "sessionId": "s", "agent": "lead"},
        "messages": [BLOCKS | {"ts": SECONDS * 1000}],
    },
    "amp": {"v": 1, "id": "s", "messages": [BLOCKS | {"messageId": 0, "usage": AT_NOON}]},
    "adk": [{"author": "potter", "actions": {}, "content": PARTS, "timestamp": SECONDS}],
    "pydantic-ai": [
        {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "find"}], **AT_NOON}
    ],
    "strands": [
        {
            "message_id": 0,
            "message": {"role": "assistant", "content": [{"toolUse": {"name": "find"}}]},
            "created_at": NOON,
        }
    ],
    "vercel-ai": [
        {"role": "assistant", "parts": [{"type": "tool-a", "toolCallId": "c"}], "createdAt": NOON}
    ],
    "atif": {
        "schema_version": "ATIF-v1.5",
        "session_id": "s",
        "steps": [
            {"source": "agent", "tool_calls": [{"function_name": "a", "arguments": {}}], **AT_NOON}
        ],
    },
}


def times(log):
    return [(bool(m.calls), m.time) for m in read_one(log).messages if m.calls or m.time]


@pytest.mark.parametrize("name", LOGS)
def test_only_a_turn_with_calls_has_a_time(name):
    assert times(LOGS[name]) == [(True, NOON)]


def test_a_turn_does_not_borrow_an_earlier_turn_s_time():
    turns = [CHAT | AT_NOON, CHAT, CHAT | {"timestamp": "soon"}]
    assert times(turns) == [(True, NOON), (True, None), (True, None)]


def span(name, start, end, attributes):
    fields = {"start_time": start, "end_time": end, "attributes": attributes}
    return {"trace_id": "t", "span_id": name, **fields}


def test_a_traced_call_has_the_time_at_which_its_request_ended():
    def turn(name):
        return [
            {"role": "assistant", "parts": [{"type": "tool_call", "id": name, "name": name}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": name, "result": "ok"}]},
        ]

    def request(name, end, asked):
        messages = {"gen_ai.input.messages": asked, "gen_ai.output.messages": turn(name)[:1]}
        return span(name, (end - 1) * 10**9, end * 10**9, messages)

    asked = [{"role": "user", "parts": [{"type": "text", "content": "Go."}]}, *turn("untraced")]
    spans = [request("a", SECONDS, asked), request("b", SECONDS + 5, [*asked, *turn("a")])]
    assert times(spans) == [(True, None), (True, NOON), (True, LATER)]


def test_a_tool_s_span_alone_gives_its_start():
    run = {"gen_ai.tool.name": "find", "gen_ai.tool.call.arguments": "{}"}
    assert times([span("a", "2026-03-01 12:00:00", LATER, run)]) == [(True, NOON)]


@pytest.mark.parametrize("count", [SECONDS, SECONDS * 1e3, SECONDS * 10**6, f"{SECONDS}000000000"])
def test_a_count_since_1970_becomes_utc_in_any_unit(count):
    assert iso_time(count) == NOON


def test_a_written_time_keeps_its_zone_or_its_lack_of_one():
    assert iso_time("2026-03-01 12:00:00+02:00") == "2026-03-01T12:00:00+02:00"
    assert iso_time("2026-03-01T12:00:00.5") == "2026-03-01T12:00:00.5"


@pytest.mark.parametrize(
    "value",
    [None, True, 0, 12.5, -SECONDS, 10**400, "nan", "", "2026-02-30T12:00", [], {}],
    ids=range(11),
)
def test_an_unusable_time_is_none(value):
    assert iso_time(value) is None
