"""pi's sessions: a header, then a tree of entries. The path to the last one is the context."""

from collections import Counter
from pathlib import PureWindowsPath
from typing import Any

from edgeprobe.logs.branches import Link, parent_places, path_to
from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE, read_content, skip_unknown
from edgeprobe.logs.events import listed
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys, layout_if
from edgeprobe.logs.sessions import Entry, blocks_of, one_session_each, say_tagged
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'assistant messages with "toolCall" blocks'

_TAGS: dict[str, Author] = {"skill": "harness", "file": "content"}
_BOOKKEEPING = (
    "session", "session_info", "model_change", "thinking_level_change", "label", "custom",
)  # fmt: skip


def is_event(entry: Entry) -> bool:
    return has_keys(entry, "id", "cwd") and entry.get("type") == "session"


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    return one_session_each(records, is_event)


def read(entries: list[Entry], file: LogFile) -> dict[str, Any]:
    header = next(filter(is_event, entries))
    # The first version has no ids, and knows an entry by its place in the file.
    entries = [{"id": place, **entry} for place, entry in enumerate(entries)]
    branch = _last_branch(entries, file.notes)
    return {
        **session_fields(header["id"], forked_from=_first_ancestor(header, file)),
        "messages": Transcript(file.notes).add_all(branch, _Session().add, "record").messages(),
    }


def _first_ancestor(header: Entry, file: LogFile) -> Any:
    """Return the id of the session that this one was forked from, since they share their start."""
    session, seen = header["id"], set()
    while (path := header.get("parentSession") or header.get("branchedFrom")) and path not in seen:
        seen.add(path)
        # Files are named TIME_ID.jsonl. This kind of path splits at both kinds of slash.
        name = PureWindowsPath(path).name
        entries = listed(file.values_of(file.path.parent / name), is_event)
        header = entries[0] if entries else {}
        session = header.get("id", name.removesuffix(".jsonl").rpartition("_")[2])
    return session


def _last_branch(entries: list[Entry], notes: Counter[str]) -> list[Entry]:
    # An entry with no "parentId" at all is of the first version, which has no branches.
    links = (Link(e["id"], e.get("parentId"), e.get("parentId", "") is None) for e in entries)
    path = path_to(len(entries) - 1, parent_places(links))
    for place in set(range(len(entries))) - set(path):
        is_bookkeeping = entries[place].get("type") in _BOOKKEEPING
        notes[BOOKKEEPING_NOTE if is_bookkeeping else ABANDONED_NOTE] += 1
    return [entries[place] for place in path]


class _Session:
    def __init__(self) -> None:
        # Where each entry starts among the messages.
        self._starts: dict[Any, int] = {}

    def add(self, transcript: Transcript, entry: Entry) -> None:
        kind = entry["type"]
        self._starts[entry["id"]] = transcript.position()
        if kind == "message":
            _add_message(transcript, entry["message"])
        elif kind == "compaction":
            first_kept = entry.get("firstKeptEntryId", entry.get("firstKeptEntryIndex"))
            transcript.restart_keeping(entry["summary"], self._starts.get(first_kept))
        elif kind == "branch_summary":
            transcript.say("user", entry["summary"], author="harness")
        elif kind == "custom_message":
            transcript.say("user", entry["content"], author="harness")
        elif kind in _BOOKKEEPING:
            transcript.notes[BOOKKEEPING_NOTE] += 1
        else:
            skip_unknown("record", kind, entry, transcript.notes)


def _add_message(transcript: Transcript, message: Entry) -> None:
    role, content = message["role"], message.get("content")
    if role == "user":
        say_tagged(transcript, read_content(content, transcript.notes)[0], _TAGS)
    elif role == "assistant":
        blocks = blocks_of(content)
        if not blocks:
            transcript.notes["replies that were stopped before they began (left out)"] += 1
            return
        transcript.say(role, [block for block in blocks if block["type"] != "toolCall"])
        for call in (block for block in blocks if block["type"] == "toolCall"):
            transcript.call(call["name"], call.get("arguments"), call.get("id"))
    elif role == "toolResult":
        transcript.answer(content or "", message.get("toolCallId"), message.get("toolName"))
    elif role == "bashExecution" and message.get("excludeFromContext"):
        transcript.notes["shell commands that the user kept from the agent (left out)"] += 1
    elif role == "bashExecution":
        text = f"Ran `{message['command']}`\n{message.get('output') or ''}"
        transcript.say("user", text, author="content")
    elif role in ("custom", "hookMessage"):
        transcript.say("user", content, author="harness")
    else:
        skip_unknown("message", role, message, transcript.notes)
