"""Kimi CLI's context files: chat messages among markers.

When Kimi compacts, clears or rewinds its context, it moves the file to context_N.jsonl and starts
another. Those files are together one session.
"""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import (
    ABANDONED_NOTE,
    BOOKKEEPING_NOTE,
    MEDIA_NOTE,
    read_content,
    skip_unknown,
)
from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.apis.openai_chat import add_call
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, layout_if
from edgeprobe.logs.sessions import Entry, answer_all, blocks_of, say_tagged
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'assistant messages with "tool_calls"'

_MARKERS = ("_checkpoint", "_usage", "_system_prompt")
_TAGS: dict[str, Author] = {
    "system": "harness",
    "system-reminder": "harness",
    "notification": "harness",
    "git-context": "harness",
    "imported_context": "content",
}
_FILE_NAME = re.compile(r"context(?:_(\d+))?\.jsonl")
_REFUSAL = re.compile(
    r"(<system>ERROR: The tool call is rejected by the user\.) User feedback: (.*)</system>",
    re.DOTALL,
)
# A skill is pasted whole, front matter first, and then what the user typed after its name.
_SKILL = re.compile(r"---\nname:.*\ndescription:")


def is_event(entry: Entry) -> bool:
    return entry.get("role") in _MARKERS


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    """Read a session once, from its newest file, with the earlier contexts in front."""
    *earlier, newest = _session_files(file.path)
    if newest != file.path:
        file.included.append(newest)
        file.notes["files that hold a session's earlier context (read with its newest)"] += 1
        return []
    contexts = [file.values_of(path) for path in earlier]
    return [(place, [*contexts, entries]) for place, entries in records]


def read(contexts: list[list[Entry]], file: LogFile) -> dict[str, Any]:
    session, parent = _session_and_parent(file.path)
    transcript = Transcript(file.notes)
    prompts = (e["content"] for c in contexts for e in c if e["role"] == "_system_prompt")
    if (system := next(prompts, None)) is not None:
        transcript.say("system", system)
    # The messages of the context so far, each with its places in the transcript.
    context: list[tuple[Entry, range]] = []
    for messages in _without_rewound(contexts, file.notes):
        if _is_summary(messages[0]):
            summary, *messages = messages
            kept = _overlap([message for message, _ in context], messages)
            context, messages = context[len(context) - kept :], messages[kept:]
            tail = [place for _, places in context for place in places]
            transcript.restart(_blocks(summary, file.notes), after=tail)
        elif context:
            context = []
            transcript.restart("")
        for message in messages:
            start = transcript.position()
            with at(f"message {len(context) + 1}"):
                _add_message(transcript, message, "agent" if parent else "user")
            context.append((message, range(start, transcript.position())))
    return {**session_fields(session, parent), "messages": transcript.messages()}


def _session_files(path: Path) -> list[Path]:
    """Return the files of a file's session, oldest first."""
    if not _FILE_NAME.fullmatch(path.name):
        return [path]
    numbers = {
        other: float(name[1] or "inf")
        for other in path.parent.glob("context*.jsonl")
        if (name := _FILE_NAME.fullmatch(other.name)) and other.stat().st_size
    }
    return sorted(numbers, key=numbers.__getitem__)


def _session_and_parent(path: Path) -> tuple[str | None, str | None]:
    """The ids are only in the paths: ID/context.jsonl, and PARENT/subagents/ID/context.jsonl."""
    folder = path.absolute().parent
    if path.name.startswith("context_sub"):  # Where older versions kept a subagent.
        return f"{folder.name}/{path.stem}", folder.name
    if not _FILE_NAME.fullmatch(path.name):
        return None, None
    return folder.name, folder.parent.parent.name if folder.parent.name == "subagents" else None


def _without_rewound(contexts: list[list[Entry]], notes: Counter[str]) -> list[list[Entry]]:
    """Return each context's messages. One that starts as the one before it is a rewind of it."""
    kept: list[list[Entry]] = []
    for entries in contexts:
        messages = [entry for entry in entries if not is_event(entry)]
        notes[BOOKKEEPING_NOTE] += sum(e["role"] in ("_checkpoint", "_usage") for e in entries)
        if kept and _opening(kept[-1]) == _opening(messages):
            notes[ABANDONED_NOTE] += sum(message not in messages for message in kept.pop())
        if messages:
            kept.append(messages)
    return kept


def _opening(messages: list[Entry]) -> list[Entry]:
    """Return the first message but for the notices of checkpoints, which every context has."""
    return [m for m in messages if "<system>CHECKPOINT " not in str(m.get("content"))][:1]


def _is_summary(message: Entry) -> bool:
    blocks = blocks_of(message.get("content"))
    return _has_preface(blocks) and not str(blocks[1].get("text")).startswith("<imported_context")


def _has_preface(blocks: list[Entry]) -> bool:
    """Say whether the harness introduces the other blocks, which the user then did not type."""
    return len(blocks) > 1 and str(blocks[0].get("text")).startswith("<system>")


def _overlap(earlier: list[Entry], later: list[Entry]) -> int:
    """Return how many messages both end the earlier list and start the later one."""
    sizes = range(min(len(earlier), len(later)), 0, -1)
    return next((size for size in sizes if earlier[-size:] == later[:size]), 0)


def _blocks(message: Entry, notes: Counter[str]) -> list[Entry]:
    blocks = blocks_of(message.get("content"))
    notes[MEDIA_NOTE] += sum(block["type"] == "audio_url" for block in blocks)
    return [
        {"type": "thinking", "thinking": block["think"]} if block["type"] == "think" else block
        for block in blocks
        if block["type"] != "audio_url"
    ]


def _add_message(transcript: Transcript, message: Entry, prompter: Author) -> None:
    role = message["role"]
    if role not in ("system", "user", "assistant", "tool"):
        skip_unknown("record", role, message, transcript.notes)
        return
    blocks = _blocks(message, transcript.notes)
    if role in ("system", "assistant"):
        transcript.say(role, blocks)
        for call in message.get("tool_calls") or []:
            add_call(transcript, call)
        return
    text, _ = read_content(blocks, transcript.notes)
    if role == "tool" and len(blocks) == 1 and (refusal := _REFUSAL.fullmatch(text)):
        result = (f"{refusal[1]}</system>", message.get("tool_call_id"))
        answer_all(transcript, [result], [refusal[2]])
    elif role == "tool":
        transcript.answer(text, message.get("tool_call_id"))
    elif _SKILL.match(text):
        skill, _, request = text.rpartition("\n\nUser request:\n")
        transcript.say("user", skill or text, author="harness")
        if skill:
            transcript.say("user", request, author=prompter)
    else:
        say_tagged(transcript, text, _TAGS, "harness" if _has_preface(blocks) else prompter)
