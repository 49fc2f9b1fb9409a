"""One branch of a Claude Code session, as messages with their authors and fresh contexts."""

import re
from collections import Counter
from functools import partial
from itertools import takewhile
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ENCRYPTED_SUMMARY_NOTE, is_attached, read_content
from edgeprobe.logs.formats.apis.anthropic import add_message
from edgeprobe.logs.formats.coding_agents.claude_code.attachments import read_attachment
from edgeprobe.logs.formats.coding_agents.claude_code.authors import sender_of, split_by_author
from edgeprobe.logs.formats.coding_agents.claude_code.branch import (
    Entry,
    is_boundary,
    is_message,
    key_of,
    preserved,
    typed_blocks,
)
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author, Message
from edgeprobe.logs.transcript import Transcript

# The result of a call that the user refused, up to the reason that they typed.
_REFUSAL = re.compile(r"The user doesn't want to proceed with this tool use\.[^\n]*user said:\n")


class Conversation:
    """`entries` is the whole thread. `prompter` writes its prompts: the user, or another agent."""

    def __init__(self, entries: list[Entry], prompter: Author, notes: Counter[str]) -> None:
        self._entries, self._prompter = entries, prompter
        self._transcript = Transcript(notes)
        # The places of each record's messages.
        self._places: dict[Any, range] = {}
        self._tool_names: dict[Any, Any] = {}
        # What the user typed into a call's dialog. It follows the results of all parallel calls.
        self._typed: list[str] = []

    def read(self, branch: list[Entry]) -> tuple[Message, ...]:
        numbers = {id(entry): number for number, entry in enumerate(self._entries, 1)}
        for index, entry in enumerate(branch):
            if key_of(entry) in self._places:  # A summary, which was read with its boundary.
                continue
            with at(f"record {numbers[id(entry)]}"):
                if is_boundary(entry):
                    self._add_compaction(entry, branch[index + 1 :])
                    continue
                start = self._transcript.position()
                self._add(entry)
                if not any(typed_blocks(e, "tool_result") for e in branch[index + 1 : index + 2]):
                    self._add_typed()
                end = self._transcript.position()
                # A response's later blocks go on with the message of its first.
                continues = entry["type"] == "assistant" and start == end > 0
                self._places[key_of(entry)] = range(start - continues, end)
        return self._transcript.messages()

    def _add(self, entry: Entry) -> None:
        kind = entry["type"]
        if kind == "assistant":
            self._transcript.time = time_of(entry)
            calls = typed_blocks(entry, "tool_use")
            self._tool_names |= {call.get("id"): call.get("name") for call in calls}
            add_message(self._transcript, {**entry["message"], "role": kind})
        elif entry.get("isCompactSummary"):
            self._transcript.restart(entry["message"]["content"])
        elif kind == "conversation_reset":
            self._transcript.restart("")
        elif kind == "user":
            message = {"role": kind, "content": self._without_typed(entry)}
            add_message(self._transcript, message, partial(self._write, entry))
        elif kind == "system":  # A slash command that ran without the model, or its output.
            self._write(entry, self._transcript, "user", entry["content"])
        elif (attachment := entry["attachment"])["type"] == "queued_command":
            self._write(attachment, self._transcript, "user", attachment["prompt"])
        else:
            author, text = read_attachment(entry, self._transcript.notes)
            self._transcript.say("user", text, author=author)

    def _write(self, fields: Entry, transcript: Transcript, role: str, content: Any) -> None:
        sender = sender_of(fields, self._prompter)
        for block in content if isinstance(content, list) else [content]:
            text, _ = read_content(block, transcript.notes)
            for author, piece in split_by_author(text, "content" if is_attached(block) else sender):
                if piece:
                    transcript.say(role, piece, author=author)

    def _without_typed(self, entry: Entry) -> Any:
        """Return a record's content, and put aside the user's words that its results report."""
        content = entry["message"]["content"]
        for result in typed_blocks(entry, "tool_result"):
            tool = str(self._tool_names.get(result.get("tool_use_id")))
            details = entry.get("toolUseResult") or entry.get("tool_use_result")
            text = str(result.get("content"))
            # An MCP server words its own errors, so it could write such a result itself.
            is_ours = result.get("is_error") and not tool.startswith("mcp__")
            if tool == "AskUserQuestion" and has_keys(details, "answers"):
                self._typed += map(str, details["answers"].values())
            elif is_ours and (refusal := _REFUSAL.match(text)):
                self._typed.append(text[refusal.end() :])
                content = [b | {"content": refusal[0]} if b is result else b for b in content]
        return content

    def _add_typed(self) -> None:
        if self._typed:
            typed, self._typed = "\n".join(self._typed), []
            self._write({"origin": {"kind": "human"}}, self._transcript, "user", typed)

    def _add_compaction(self, boundary: Entry, later: list[Entry]) -> None:
        anchor, uuids = preserved(boundary, self._entries)
        kept = dict.fromkeys(place for uuid in uuids for place in self._places.get(uuid, ()))
        is_prefix = anchor == boundary.get("uuid")
        summary = _summary(later, uuids)
        self._transcript.notes[ENCRYPTED_SUMMARY_NOTE] += summary is None
        self._transcript.restart(
            summary["message"]["content"] if summary else "",
            before=kept if is_prefix else (),
            after=() if is_prefix else kept,
        )
        if summary:
            end = self._transcript.position()
            self._places[key_of(summary)] = range(end - 1, end)


def _summary(later: list[Entry], kept: list[Any]) -> Entry | None:
    """Find a compaction's summary among the records after its boundary."""
    own = takewhile(lambda entry: not is_boundary(entry), later)
    first = next((e for e in own if is_message(e) and key_of(e) not in kept), None)
    if first is None or first["type"] != "user":
        return None
    # In stream-json it has no mark of its own.
    return first if first.get("isCompactSummary") or first.get("isSynthetic") else None
