"""Cursor's agent transcripts, which store prompts, replies and calls, but no results."""

import re
from pathlib import Path
from typing import Any

from edgeprobe.logs.content import BOOKKEEPING_NOTE, read_content, skip_unknown
from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.apis.anthropic import add_message
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.sessions import Entry, say_tagged
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'assistant lines with "tool_use" blocks'

_ATTACHED: dict[str, Author] = dict.fromkeys(
    ("attached_files", "code_selection", "terminal_selection", "external_links", "image_files"),
    "content",
)
_OPENING_TAG = re.compile(r"^[ \t]*<([\w-]+)[\s>]", re.MULTILINE)


def is_event(entry: Entry) -> bool:
    is_wrapped = has_keys(entry.get("message"), "content") and "content" not in entry
    return is_wrapped and "type" not in entry and entry.get("role") in ("user", "assistant")


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def read(entries: list[Entry], file: LogFile) -> dict[str, Any]:
    session, parent = _session_and_parent(file.path)
    prompter: Author = "agent" if parent else "user"
    # Where Cursor tags the prompts, whatever has no such tag is not one.
    has_tags = any(
        "<user_query>" in str(entry["message"])
        for entry in listed(entries, is_event)
        if has_keys(entry, "role", "message") and entry["role"] == "user"
    )

    def add(transcript: Transcript, entry: Entry) -> None:
        if not is_event(entry):
            _skip(transcript, entry)
        elif entry["role"] == "assistant":
            transcript.say("assistant", "")  # With no results between them, turns would merge.
            add_message(transcript, {**entry["message"], "role": "assistant"})
        else:
            text, _ = read_content(entry["message"]["content"], transcript.notes)
            # Knowing every outer tag keeps a <user_query> inside one from counting as a prompt.
            tags: dict[str, Author] = dict.fromkeys(_OPENING_TAG.findall(text), "harness")
            tags = (tags if has_tags else {}) | _ATTACHED | {"user_query": prompter}
            say_tagged(transcript, text, tags, "harness" if has_tags else prompter)

    return {
        **session_fields(session, parent),
        "messages": Transcript(file.notes).add_all(entries, add, "record").messages(),
    }


def _session_and_parent(path: Path) -> tuple[str | None, str | None]:
    """The ids are only in the paths: ID/ID.jsonl, and PARENT/subagents/ID.jsonl."""
    name, folder = path.name.partition(".")[0], path.absolute().parent
    if folder.name == "subagents":
        return name, folder.parent.name
    return (name if folder.name in (name, "agent-transcripts") else None), None


def _skip(transcript: Transcript, entry: Entry) -> None:
    kind = entry.get("type") or entry.get("role")
    if kind in ("user", "assistant"):
        raise ValueError('it has no "message" with "content"')
    if kind == "turn_ended":
        transcript.notes[BOOKKEEPING_NOTE] += 1
    else:
        skip_unknown("record", kind, entry, transcript.notes)
