"""Who wrote the text that Claude Code puts in a user's turn."""

import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.authors import opening_tag, split_by_tags
from edgeprobe.logs.trajectory import Author

# By the kind or subkind of a record's `origin`. Any other is the harness.
_ORIGINS: dict[str, Author] = {
    "human": "user",
    "peer": "agent",
    "coordinator": "agent",
    "observer": "agent",
    "peer-send-message": "agent",
    "channel": "content",
    "external-event": "content",
}
# These may stand beside the words of a prompt.
_BESIDE_A_PROMPT: dict[str, Author] = {
    "system-reminder": "harness",
    "user-prompt-submit-hook": "harness",
    "session-start-hook": "harness",
    "local-command-caveat": "harness",
    "command-message": "harness",
    "command-contents": "harness",
    "fork-boilerplate": "harness",
    "ide_opened_file": "harness",
    "ide_selection": "content",
    "ide_diagnostics": "content",
    "pasted_content": "content",
    "bash-stdout": "content",
    "bash-stderr": "content",
    "local-command-stdout": "content",
    "local-command-stderr": "content",
}
# These come from outside the session, and never from its keyboard.
_DELIVERIES: dict[str, Author] = {
    "task-notification": "harness",
    "tick": "harness",
    "teammate-message": "agent",
    "cross-session-message": "agent",
    "agent-message": "agent",
    "remote-review": "agent",
    "channel": "content",
}
_OUTPUTS = ("bash-stdout", "bash-stderr", "local-command-stdout", "local-command-stderr")
_INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]\n]*\]")
# Inside a task's notification: a subagent's report, or what a watched command printed.
_REPORT = re.compile(r"<(result|event)>.*</\1>", re.DOTALL)


def sender_of(fields: dict[str, Any], prompter: Author) -> Author | None:
    """Return who sent a record or a queued prompt. None means that only its tags can tell."""
    origin = fields.get("origin") or {}
    kind = origin.get("kind")
    if kind not in (None, "human"):
        return _ORIGINS.get(origin.get("subkind", "")) or _ORIGINS.get(kind, "harness")
    if (
        fields.get("isMeta")
        or fields.get("isSynthetic")
        or fields.get("commandMode") == "task-notification"
        or fields.get("promptSource") == "system"
    ):
        return "harness"
    if kind == "human":
        return "user"
    return None if prompter == "user" else prompter


def split_by_author(text: str, sender: Author | None) -> Iterator[tuple[Author, str]]:
    """Cut one text block into its authors' pieces. No tag makes another's text the user's."""
    tag = opening_tag(text)
    if _INTERRUPTION.fullmatch(text.strip()):
        yield "harness", text
    elif tag in _OUTPUTS or sender == "content":
        # An output can hold any tag, so none is trusted inside it.
        yield "content", text
    elif tag in _DELIVERIES and tag != "task-notification" and sender != "user":
        yield _DELIVERIES[tag], text
    else:
        tags = _BESIDE_A_PROMPT if sender == "user" else _BESIDE_A_PROMPT | _DELIVERIES
        rest = sender or ("harness" if tag == "task-notification" else "user")
        pieces = list(split_by_tags(text, tags, rest))
        if tag in ("command-name", "command-message") and rest == "user":
            # A slash command's name and arguments are one prompt.
            yield from (piece for piece in pieces if piece[0] != rest)
            yield rest, "\n".join(typed for author, typed in pieces if author == rest)
            return
        for author, piece in pieces:
            if author == "harness" and "<task-notification>" in piece:
                yield from _split_notification(piece)
            else:
                yield author, piece


def _split_notification(text: str) -> Iterator[tuple[Author, str]]:
    if not (report := _REPORT.search(text)):
        yield "harness", text
        return
    yield "harness", text[: report.start()].strip()
    yield "agent" if report[1] == "result" else "content", report[0]
    yield "harness", text[report.end() :].strip()
