"""Anthropic Messages: calls and results are content blocks."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from edgeprobe.logs.authors import split_by_tags
from edgeprobe.logs.content import block_types, read_content
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.protocol import Fit, LogFile
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'content blocks of type "tool_use"'

# Server and MCP tools have these endings too.
_CALL, _RESULT = "tool_use", "tool_result"


def fit(record: Any) -> Fit:
    kinds = (kind for item in items_in(record) if "role" in item for kind in block_types(item))
    return Fit.MESSAGES if any(kind.endswith((_CALL, _RESULT)) for kind in kinds) else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, add_message)


def _write(transcript: Transcript, role: str, content: Any) -> None:
    """Add text, and set apart the reminders that agents built on this API put in a user's turn."""
    if role != "user" or "<system-reminder>" not in str(content):
        transcript.write(role, content)
        return
    for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        if block["type"] != "text":
            transcript.say(role, [block])
            continue
        for author, text in split_by_tags(block["text"], {"system-reminder": "harness"}):
            transcript.say(role, text, author=author)


def add_message(
    transcript: Transcript,
    message: dict[str, Any],
    write: Callable[[Transcript, str, Any], None] = _write,
) -> None:
    """Add a message's calls and results. `write` is given its role and each run of other blocks."""
    role, content = message["role"], message["content"]
    if message.get("tool_calls"):
        transcript.notes['messages whose "tool_calls" were passed over for their blocks'] += 1
    if not isinstance(content, list):
        write(transcript, role, content)
        return
    for is_tool, blocks in groupby(content, lambda b: b["type"].endswith((_CALL, _RESULT))):
        if not is_tool:
            write(transcript, role, list(blocks))
            continue
        for block in blocks:
            if block["type"].endswith(_RESULT):
                transcript.answer(
                    _result(transcript, block.get("content")), block.get("tool_use_id")
                )
            elif role == "assistant":
                transcript.call(block["name"], block["input"], block.get("id"))
            else:
                raise ValueError(f"a {role} message makes tool calls, which only the assistant can")


def _result(transcript: Transcript, content: Any) -> Any:
    """Return a result's text. Blocks that are neither text nor media stay as JSON."""
    if not isinstance(content, list) or not block_types({"content": content}):
        return content
    texts = (read_content(block, transcript.notes, is_result=True)[0] for block in content)
    return "\n".join(filter(None, texts))
