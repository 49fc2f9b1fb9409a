"""opencode's exports: messages made of parts, where one part holds a call and its result."""

from collections import Counter
from typing import Any

from edgeprobe.logs.content import (
    ABANDONED_NOTE,
    BOOKKEEPING_NOTE,
    FAILED_COMPACTION_NOTE,
    MEDIA_NOTE,
    skip_unknown,
)
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.sessions import Entry, answer_all, say_tagged
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'parts of type "tool"'

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "agent", "retry", "compaction")
_TAGS: dict[str, Author] = {"system-reminder": "harness", "task": "agent"}
# The text of a file of these types follows in parts of its own.
_TEXT_FILES = ("text/plain", "application/x-directory")
_REFUSAL = (
    "The user rejected permission to use this specific tool call with the following feedback:"
)


def fit(record: Any) -> Fit:
    if not (has_keys(record, "info", "messages") and isinstance(record["messages"], list)):
        return Fit.NONE
    has_parts = any(has_keys(message, "info", "parts") for message in record["messages"])
    return layout_if(has_parts or has_keys(record["info"], "id", "projectID"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    info = record["info"]
    parent = info.get("parentID")
    messages = _before_revert(record["messages"], info.get("revert") or {}, file.notes)
    session = _Session(prompter="agent" if parent else "user")
    return {
        **session_fields(info.get("id"), parent),
        "messages": Transcript(file.notes).add_all(messages, session.add).messages(),
    }


def _before_revert(messages: list[Entry], revert: Entry, notes: Counter[str]) -> list[Entry]:
    """Drop what /undo took back. opencode deletes it only at the next prompt."""
    ids = [message["info"].get("id") for message in messages]
    if not revert or revert["messageID"] not in ids:
        return messages
    place = ids.index(revert["messageID"])
    notes[ABANDONED_NOTE] += len(messages) - place
    parts = messages[place]["parts"]
    part_ids = [part.get("id") for part in parts]
    if not revert.get("partID") or revert["partID"] not in part_ids:
        return messages[:place]
    kept = parts[: part_ids.index(revert["partID"])]
    return [*messages[:place], {**messages[place], "parts": kept}]


class _Session:
    def __init__(self, prompter: Author) -> None:
        self._prompter = prompter
        # Where each message starts in the transcript.
        self._starts: dict[Any, int] = {}
        # The first message that the coming compaction keeps.
        self._first_kept: Any = None
        self._last_prompt_is_synthetic = False

    def add(self, transcript: Transcript, message: Entry) -> None:
        info, parts = message["info"], message["parts"]
        self._starts[info.get("id", "")] = transcript.position()
        transcript.notes[BOOKKEEPING_NOTE] += sum(part["type"] in _BOOKKEEPING for part in parts)
        said = [part for part in parts if part["type"] not in _BOOKKEEPING]
        if info["role"] == "user":
            self._add_prompt(transcript, said)
            self._last_prompt_is_synthetic = bool(parts and parts[-1].get("synthetic"))
            self._first_kept = next(filter(None, (p.get("tail_start_id") for p in parts)), None)
        elif info["role"] != "assistant":
            raise ValueError(f"role {info['role']!r} is neither user nor assistant")
        elif info.get("summary"):
            self._add_summary(transcript, info, said)
        elif self._is_users_command(info, parts):
            state = parts[0]["state"]
            text = f"$ {state['input']['command']}\n{state.get('output', '')}"
            transcript.say("user", text, author="content")
        elif said:
            _add_reply(transcript, said)

    def _add_prompt(self, transcript: Transcript, parts: list[Entry]) -> None:
        has_file = any(part["type"] == "file" for part in parts)
        for part in parts:
            if part.get("ignored"):
                transcript.notes[BOOKKEEPING_NOTE] += 1
            elif part["type"] == "text" and part.get("synthetic"):
                say_tagged(transcript, part["text"], _TAGS, "content" if has_file else "harness")
            elif part["type"] == "text":
                transcript.say("user", part["text"], author=self._prompter)
            elif part["type"] == "subtask":
                transcript.say("user", part["prompt"], author=self._prompter)
            elif part["type"] == "file":
                transcript.notes[MEDIA_NOTE] += part.get("mime") not in _TEXT_FILES
            else:
                skip_unknown("part", part["type"], part, transcript.notes)

    def _add_summary(self, transcript: Transcript, info: Entry, parts: list[Entry]) -> None:
        if info.get("error"):
            transcript.notes[FAILED_COMPACTION_NOTE] += 1
            return
        summary = [part for part in parts if part["type"] == "text"]
        transcript.restart_keeping(summary, self._starts.get(self._first_kept))

    def _is_users_command(self, info: Entry, parts: list[Entry]) -> bool:
        """A command typed after "!" is stored as a reply, but with no step of the model's."""
        is_bare = [part.get("tool") for part in parts] == ["bash"] and not info.get("finish")
        return is_bare and self._last_prompt_is_synthetic


def _add_reply(transcript: Transcript, parts: list[Entry]) -> None:
    calls = [part for part in parts if part["type"] == "tool"]
    thoughts = [part["text"] for part in parts if part["type"] == "reasoning"]
    said = [part for part in parts if part["type"] not in ("tool", "reasoning")]
    transcript.say("assistant", said, "\n".join(filter(None, thoughts)))
    results, user_words = [], []
    for call in calls:
        state = call["state"]
        transcript.call(call["tool"], state.get("input"), call.get("callID"))
        transcript.notes[MEDIA_NOTE] += len(state.get("attachments") or [])
        if (state.get("time") or {}).get("compacted"):
            transcript.notes["outputs that the agent later cleared from its context (kept)"] += 1
        output = state.get("output", state.get("error"))
        if state["status"] == "error" and str(output).startswith(_REFUSAL):
            user_words.append(output.removeprefix(_REFUSAL).strip())
            output = _REFUSAL
        if call["tool"] == "question":
            user_words += map(", ".join, (state.get("metadata") or {}).get("answers") or [])
        if output is not None:
            results.append((output, call.get("callID")))
    answer_all(transcript, results, user_words)
