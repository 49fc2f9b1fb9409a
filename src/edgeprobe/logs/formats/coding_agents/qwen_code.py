"""Qwen Code's sessions: a tree of records, each of which holds Gemini's content."""

from collections import Counter
from typing import Any

from edgeprobe.logs.branches import path_to
from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ABANDONED_NOTE, skip_unknown
from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.events import Event, listed
from edgeprobe.logs.formats.apis.gemini import part_events
from edgeprobe.logs.formats.coding_agents.gemini_cli.replay import without_reply
from edgeprobe.logs.formats.coding_agents.gemini_cli.turns import user_events
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys, layout_if
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author
from edgeprobe.utils.text import shorten

LOOKS_FOR = 'assistant records whose parts have a "functionCall"'
Record = dict[str, Any]
# The model is not shown these: speech, and the results of calls that a script made.
_NOT_SENT = ("realtime_message", "code_mode_tool_result")


def is_event(entry: Record) -> bool:
    return has_keys(entry, "uuid", "sessionId", "type") and has_keys(entry.get("message"), "parts")


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    """Give each subagent a trajectory of its own."""
    threads: Placed = []
    for place, lines in records:
        by_agent: dict[Any, list[Record]] = {}
        for line in lines:
            agent = line.get("agentId") if line.get("isSidechain") else None
            by_agent.setdefault(agent, []).append(line)
        threads += [
            (place if agent is None else f"subagent {agent}", (agent, own))
            for agent, own in by_agent.items()
        ]
    return threads


def read(record: tuple[Any, list[Record]], file: LogFile) -> dict[str, Any]:
    agent, lines = record
    tracker, live = ContextTracker(file.notes), _last_branch(lines)
    for number, line in enumerate(lines, 1):
        with at(place := f"record {number}"):
            if line.get("uuid") in live or "uuid" not in line:
                _add_record(tracker, line, place)
            else:
                file.notes[ABANDONED_NOTE] += 1
    session = next((line["sessionId"] for line in reversed(lines) if "sessionId" in line), None)
    # A fork repeats its source's calls, so the two must stay in one fold.
    sources = (line["forkedFrom"]["sessionId"] for line in lines if line.get("forkedFrom"))
    return {
        **session_fields(agent or session, session if agent else None, next(sources, None)),
        "messages": tracker.messages(),
    }


def _last_branch(lines: list[Record]) -> set[Any]:
    """Return the uuids that lead to the last message, or to a rewind that came after it."""
    parents: dict[Any, Any] = {}
    previous = leaf = None
    for line in (line for line in lines if "uuid" in line):
        parent = line.get("parentUuid")
        # A parent that was never written leaves a gap, which undoes nothing.
        is_known = parent in parents or (parent is None and line.get("subtype") == "rewind")
        parents.setdefault(line["uuid"], parent if is_known else previous)
        previous = line["uuid"]
        if "message" in line or line.get("subtype") == "rewind" or parents[previous] == leaf:
            leaf = previous
    return set(path_to(leaf, parents))


def _add_record(tracker: ContextTracker, line: Record, place: str) -> None:
    kind, subtype, payload = line["type"], line.get("subtype"), line.get("systemPayload") or {}
    notes, events = tracker.notes, []
    if subtype == "chat_compression" and payload.get("compressedHistory"):
        _compress(tracker, [_copy(content, place) for content in payload["compressedHistory"]])
    elif subtype == "agent_bootstrap":
        for content in payload.get("history") or []:
            tracker.add(_copy(content, place))
    elif subtype == "agent_launch_prompt":
        events = [Event("user", payload["displayText"], author="agent")]
    elif kind == "system" or subtype in _NOT_SENT:
        notes[f"records of the kind {shorten(str(subtype or kind), 40)!r} (left out)"] += 1
    elif kind == "assistant":
        events = part_events("assistant", (line.get("message") or {}).get("parts"), notes)
    elif kind == "tool_result":
        events = user_events(line["message"]["parts"], notes, "content")
    elif kind == "user":
        author = _author(line, payload)
        typed = payload.get("displayText") if author == "user" else None
        events = user_events(line["message"]["parts"], notes, author, typed or "")
    else:
        parts = (line.get("message") or {}).get("parts") or []
        skip_unknown("record", kind, {k: v for part in parts for k, v in part.items()}, notes)
    if events:
        tracker.add(Entry(None, events, place, time_of(line)))


def _author(line: Record, payload: Record) -> Author:
    subtype, provenance = line.get("subtype"), line.get("provenance")
    if (
        subtype in ("agent_mention", "agent_message")
        or provenance == "external_agent"
        or line.get("teammateTurn")
        or (payload.get("backgroundTask") or {}).get("kind") in ("agent", "peer")
    ):
        return "agent"
    is_prompt = subtype in (None, "mid_turn_user_message") and provenance in (None, "real_user")
    if not is_prompt or line.get("externalInputKind") == "notification":
        return "harness"
    return "agent" if line.get("isSidechain") else "user"


def _copy(content: Record, place: str) -> Entry:
    """Read a turn that is written again, and so was counted where it first stood."""
    if content.get("role") == "model":
        return Entry(None, part_events("assistant", content.get("parts"), Counter()), place)
    return Entry(None, user_events(content.get("parts"), Counter()), place)


def _compress(tracker: ContextTracker, copies: list[Entry]) -> None:
    had = set(tracker.context)
    context = tracker.with_originals(copies)
    told = [e for e in context if e not in had and all(event.kind == "user" for event in e.events)]
    # Only the standing context can come before the summary.
    summary = next(filter(_is_summary, told), None)
    for entry in told:
        # All that the user typed has a record of its own.
        entry.events = [
            event._replace(author="harness") if event.author == "user" else event
            for event in entry.events
        ]
    if summary:
        context = without_reply(context, summary, had, tracker.notes)
    tracker.restart(context, summary)


def _is_summary(entry: Entry) -> bool:
    return any(e.author == "user" or "<state_snapshot" in e.content for e in entry.events)
