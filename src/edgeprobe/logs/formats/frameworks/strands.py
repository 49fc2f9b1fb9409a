"""Strands Agents' stored session messages, each of which wraps a Converse message."""

from typing import Any

from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.apis.bedrock import add_message
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'content blocks with a "toolUse"'


def is_event(entry: dict[str, Any]) -> bool:
    return has_keys(entry, "message", "message_id") and has_keys(entry["message"], "role")


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event, "messages"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    stored = sorted(listed(record, is_event, "messages"), key=lambda entry: entry["message_id"])
    return {"messages": Transcript(file.notes).add_all(stored, _add_stored).messages()}


def _add_stored(transcript: Transcript, entry: dict[str, Any]) -> None:
    # After a guardrail's redaction, the model sees the redacted message.
    add_message(transcript, entry.get("redact_message") or entry["message"])
