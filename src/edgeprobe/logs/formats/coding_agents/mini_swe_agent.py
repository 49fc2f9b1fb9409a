"""mini-swe-agent's trajectories, in which a fenced command is a call and the reply its output."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.content import BOOKKEEPING_NOTE, read_content
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.formats.apis.openai_chat import add_message
from edgeprobe.logs.formats.apis.openai_responses import add_item
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'assistant messages with one fenced bash command, or with "tool_calls"'
Pieces = Iterator[tuple[Author, str]]

_COMMAND = re.compile(
    r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```|<mswea_bash_command>(.*?)</mswea_bash_command>",
    re.DOTALL,
)
# What the harness writes before the user's words. Version 1 marks them in no other way.
_INTERRUPTION = re.compile(
    r"(Interrupted by user:|The user added a new task:"
    r"|Commands? not executed\. The user rejected your commands? with the following message:)(.*)",
    re.DOTALL,
)
_NO_WORDS = re.compile(
    r"Commands? not executed\. Switching to human mode|Switched to human mode\."
    r"|Interrupted by user: Temporary interruption caught\."
)
_TASK = re.compile(r"\{\{-?\s*task\s*(?:\|[^{}]*)?-?\}\}")


def fit(record: Any) -> Fit:
    if has_keys(record, "trajectory_format"):
        return layout_if(str(record["trajectory_format"]).startswith("mini-swe-agent"))
    # Its first versions saved the bare messages.
    replies = (item.get("content") for item in items_in(record) if item.get("role") == "user")
    return layout_if(any("<returncode>" in str(reply)[:40] for reply in replies))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    template = record
    for key in ("info", "config", "agent", "instance_template"):
        template = template[key] if has_keys(template, key) else None
    fields = read_chat(record, file.notes, _Run(template or "").add_message)
    task = record.get("instance_id") if isinstance(record, dict) else None
    return fields | {"id": task, "task_id": task} if task else fields


class _Run:
    """Reads the messages in turn. What a user's message is depends on the one before it."""

    def __init__(self, template: str) -> None:
        self._template = template
        self._last_role: Any = "system"
        self._outputs_due = 0

    def add_message(self, transcript: Transcript, message: dict[str, Any]) -> None:
        role = message.get("role")
        if role == "user":
            self._add_user_turn(transcript, message)
        elif role == "exit":
            transcript.notes[BOOKKEEPING_NOTE] += 1
        else:
            if role is None:
                for item in message["output"] if message.get("object") == "response" else [message]:
                    add_item(transcript, item)
            elif role != "assistant" or message.get("tool_calls"):
                add_message(transcript, message)
            else:
                _add_text_reply(transcript, message)
            self._outputs_due = transcript.calls_just_made()
        self._last_role = role

    def _add_user_turn(self, transcript: Transcript, message: dict[str, Any]) -> None:
        text = read_content(message["content"], transcript.notes)[0]
        extra = message.get("extra") or {}
        pieces: list[tuple[Author, str]]
        interruption = extra.get("interrupt_type") or ""
        is_output = "raw_output" in extra and not interruption
        if interruption and not interruption.startswith("User"):
            pieces = [("harness", text)]
        elif not is_output and (interruption or _INTERRUPTION.match(text) or _NO_WORDS.match(text)):
            pieces = list(_interruption(text))
        elif extra.get("actions"):  # The user runs a command.
            pieces = [("user", text)]
        elif self._outputs_due:
            transcript.answer(text)
            self._outputs_due -= 1
            return
        elif is_output or text.startswith("<returncode>"):
            pieces = [("content", text)]
        elif self._last_role == "system":
            pieces = list(_around_task(text, self._template))
        else:
            # The harness answers a reply that holds no command, or several, with a complaint.
            pieces = [("harness" if self._last_role == "assistant" else "user", text)]
        self._outputs_due = 0
        for author, piece in pieces:
            transcript.say("user", piece, author=author)


def _add_text_reply(transcript: Transcript, message: dict[str, Any]) -> None:
    text = read_content(message["content"], Counter())[0]
    fences = [(fence[0], (fence[1] or fence[2] or "").strip()) for fence in _COMMAND.finditer(text)]
    if has_keys(message.get("extra"), "actions"):
        commands = [action["command"] for action in message["extra"]["actions"]]
    else:
        commands = [command for _, command in fences] if len(fences) == 1 else []
    for fence, command in fences:
        if command in commands:
            text = text.replace(fence, "").strip()
    add_message(transcript, {**message, "content": text} if commands else message)
    for command in commands:
        transcript.call("bash", {"command": command})


def _interruption(text: str) -> Pieces:
    if _NO_WORDS.fullmatch(text):
        yield "harness", text
    elif parts := _INTERRUPTION.match(text):
        yield "harness", parts[1]
        yield "user", parts[2].strip()
    else:
        yield "user", text


def _around_task(text: str, template: str) -> Pieces:
    """Find the task by the template's plain text on each side of it. No template is rendered."""
    head, *tails = _TASK.split(template)
    lead = re.split(r"[}%#]\}", head)[-1].strip()
    trail = re.split(r"\{[{%#]", tails[0])[0].strip() if tails else ""
    start = text.find(lead) + len(lead)
    # A task may quote the template, so the last match is the template's own.
    end = text.rfind(trail, start)
    if not tails or lead not in text or end < 0:
        yield "user", text
        return
    pieces: list[tuple[Author, str]] = [
        ("harness", text[:start]),
        ("user", text[start:end]),
        ("harness", text[end:]),
    ]
    yield from ((author, piece.strip()) for author, piece in pieces if piece.strip())
