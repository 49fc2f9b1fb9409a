"""pydantic-ai's message history, as `all_messages_json` writes it."""

import re
from typing import Any

from edgeprobe.logs.content import MEDIA_NOTE, read_content, skip_unknown
from edgeprobe.logs.events import Event, add_events, listed
from edgeprobe.logs.protocol import Fit, LogFile, layout_if
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'parts of the kind "tool-call"'
_ROLES = {"system-prompt": "system", "text": "assistant", "thinking": "reasoning"}
_KEYS = ("messages", "all_messages", "message_history")
_FILE_LABEL = re.compile(r"This is file \S+:")


def is_event(entry: dict[str, Any]) -> bool:
    return entry.get("kind") in ("request", "response") and "parts" in entry


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event, *_KEYS))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    messages, transcript = listed(record, is_event, *_KEYS), Transcript(file.notes)
    if instructions := messages[0].get("instructions"):
        transcript.say("system", instructions)
    later = {message.get("instructions") for message in messages[1:]} - {instructions, None, ""}
    file.notes["instructions that replaced a run's first ones (left out)"] += len(later)
    return {"messages": transcript.add_all(messages, _add_message).messages()}


def _add_message(transcript: Transcript, message: dict[str, Any]) -> None:
    for part in message["parts"]:
        kind, content = part["part_kind"], part.get("content")
        call_id, name = part.get("tool_call_id"), part.get("tool_name")
        if kind.endswith("tool-call"):
            transcript.call(name, part.get("args"), call_id)
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and name):
            transcript.answer(content, call_id, name)
        elif kind in ("retry-prompt", "retry-feedback"):
            complaint = read_content(content, transcript.notes, is_result=True)[0]
            transcript.say("user", complaint, author="harness")
        elif kind == "compaction":
            transcript.restart(content)
        elif kind == "user-prompt":
            items = content if isinstance(content, list) else [content]
            texts = [i.get("content") if isinstance(i, dict) else i for i in items]
            transcript.notes[MEDIA_NOTE] += sum(not isinstance(text, str) for text in texts)
            words = [text for text in texts if isinstance(text, str)]
            # A tool's files are sent as a prompt, each with a label.
            is_output = len(words) < len(texts) and any(map(_FILE_LABEL.fullmatch, words))
            transcript.say("user", words, author="content" if is_output else None)
        elif kind in _ROLES:
            add_events(transcript, [Event(_ROLES[kind], content)])
        else:
            skip_unknown("part", kind, part, transcript.notes)
