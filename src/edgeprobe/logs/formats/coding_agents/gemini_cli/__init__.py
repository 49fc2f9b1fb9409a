"""Gemini CLI's sessions: one JSON object, or JSON Lines that add, replace and rewind messages."""

from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.coding_agents.gemini_cli.replay import Replay
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if

LOOKS_FOR = 'messages of type "gemini" with "toolCalls"'


def is_event(entry: dict[str, Any]) -> bool:
    return "projectHash" in entry and "sessionId" in entry and "messages" not in entry


def fit(record: Any) -> Fit:
    return layout_if(
        has_keys(record, "sessionId", "projectHash", "messages") or listed(record, is_event)
    )


def read(record: Any, file: LogFile) -> dict[str, Any]:
    replay = Replay(file.notes)
    if isinstance(record, dict):
        replay.session = record
        for number, message in enumerate(record["messages"], 1):
            with at(place := f"message {number}"):
                replay.add_message({"id": place, **message}, place)
    else:
        for number, line in enumerate(record, 1):
            with at(place := f"line {number}"):
                replay.add_line(line, place)
    # A subagent's file lies in a folder that is named after its parent's session.
    parent = file.path.parent.name if replay.is_subagent() else None
    return {**session_fields(replay.session["sessionId"], parent), "messages": replay.messages()}
