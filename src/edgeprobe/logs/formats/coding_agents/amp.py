"""Amp's threads: Anthropic's blocks, but with each result as the `run` of its tool."""

import json
from collections import Counter
from functools import partial
from typing import Any

from edgeprobe.logs.content import BOOKKEEPING_NOTE, MEDIA_NOTE, read_content, skip_unknown
from edgeprobe.logs.events import listed
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys
from edgeprobe.logs.sessions import Entry, blocks_of
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'content blocks of type "tool_use"'

_CALLS = ("tool_use", "server_tool_use")
_UNFINISHED = ("in-progress", "queued", "blocked-on-user")


def fit(record: Any) -> Fit:
    is_thread = has_keys(record, "v", "id") and listed(
        record, lambda message: has_keys(message, "role", "messageId"), "messages"
    )
    return Fit.AGENT if is_thread or listed(record, _has_run, "messages") else Fit.NONE


def _has_run(message: Entry) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(has_keys(b, "toolUseID", "run") for b in content)


def split(records: Placed, file: LogFile) -> Placed:
    """Give each subagent, known by the call that started it, a trajectory of its own."""
    placed: Placed = []
    for place, record in records:
        thread = record if isinstance(record, dict) else {"messages": record}
        by_agent: dict[Any, list[Entry]] = {None: []}
        for message in thread["messages"]:
            by_agent.setdefault(message.get("parentToolUseId"), []).append(message)
        for agent, messages in by_agent.items():
            where = place if agent is None else f"{place}, subagent {agent}"
            placed.append((where, (thread.get("id"), agent, messages)))
    return placed


def read(record: tuple[Any, Any, list[Entry]], file: LogFile) -> dict[str, Any]:
    thread, agent, messages = record
    add = partial(_add_message, prompter="agent" if agent else "user")
    return {
        **session_fields(agent or thread, parent=thread if agent else None),
        "messages": Transcript(file.notes).add_all(messages, add).messages(),
    }


def _add_message(transcript: Transcript, message: Entry, prompter: Author) -> None:
    role, blocks = message["role"], blocks_of(message.get("content"))
    if role == "assistant":
        transcript.say(role, [block for block in blocks if block["type"] not in _CALLS])
        for call in (block for block in blocks if block["type"] in _CALLS):
            transcript.call(call["name"], call.get("input"), call.get("id"))
        return
    if role not in ("user", "info", "parent"):
        skip_unknown("message", role, message, transcript.notes)
        return
    sender = message.get("meta") or {}
    if role == "parent" or sender.get("fromExecutorThreadID") or sender.get("fromAggman"):
        prompter = "agent"
    for block in blocks:
        is_harness = role == "info" or block.get("hidden")
        _add_block(transcript, block, "harness" if is_harness else prompter)
    for file in (message.get("fileMentions") or {}).get("files") or []:
        if file.get("isImage"):
            transcript.notes[MEDIA_NOTE] += 1
        else:
            transcript.say("user", f"{file['uri']}\n{file['content']}", author="content")


def _add_block(transcript: Transcript, block: Entry, author: Author) -> None:
    kind, notes = block["type"], transcript.notes
    if kind == "tool_result":
        if block["run"].get("status") not in _UNFINISHED:
            transcript.answer(_output(block["run"], notes), block["toolUseID"])
    elif kind == "summary":
        summary = block["summary"]
        transcript.restart(summary if isinstance(summary, str) else summary.get("summary"))
    elif kind == "manual_bash_invocation" and block.get("hidden"):
        notes[BOOKKEEPING_NOTE] += 1
    elif kind == "manual_bash_invocation":
        text = f"$ {block['args']['cmd']}\n{_output(block['toolRun'], notes)}"
        transcript.say("user", text, author="content")
    elif text := read_content([block], notes)[0]:
        transcript.say("user", text, author=author)


def _output(run: Entry, notes: Counter[str]) -> str:
    """Return a run's result or error as text, with a line or more for each of its fields."""
    status = run.get("status", "done")
    result = run.get("result") if status == "done" else run.get("error") or run.get("reason")
    if result is None:
        return "" if status == "done" else str(status)
    if not isinstance(result, dict):
        return read_content(result, notes, is_result=True)[0]
    if result.get("isImage"):
        notes[MEDIA_NOTE] += 1
        result = {name: value for name, value in result.items() if name != "content"}
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in result.items()
    )
