"""The Gemini API's contents, in camelCase or snake_case."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.content import MEDIA_NOTE, skip_unknown
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.events import Event, add_events
from edgeprobe.logs.json_text import either_case, without_nulls
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'parts with a "functionCall" or a "toolCall"'


def fit(record: Any) -> Fit:
    lists = (item.get("parts") for item in items_in(record))
    parts = [part for parts in lists if isinstance(parts, list) for part in parts]
    is_ours = parts and not any(has_keys(part, "type") for part in parts)
    return Fit.MESSAGES if is_ours else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, add_content)


def add_content(transcript: Transcript, content: dict[str, Any]) -> None:
    add_events(transcript, content_events(content, transcript.notes))


def content_events(content: dict[str, Any], notes: Counter[str]) -> list[Event]:
    role = {"model": "assistant", "system": "system"}.get(content.get("role") or "", "user")
    return part_events(role, content.get("parts"), notes)


def part_events(role: str, parts: Any, notes: Counter[str]) -> list[Event]:
    """Read a part, a string, or a list of either."""
    parts = parts if isinstance(parts, list) else [parts] if parts else []
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return [event for part in parts for event in _events(role, part, notes)]


def _hosted_tool(use: dict[str, Any]) -> str:
    """Name a tool that the server ran, such as google_search_web."""
    return str(either_case(use, "toolName") or either_case(use, "toolType") or "tool").lower()


def _events(role: str, part: dict[str, Any], notes: Counter[str]) -> Iterator[Event]:
    if call := either_case(part, "functionCall"):
        yield Event("call", call.get("args"), call.get("id"), call["name"])
    elif result := either_case(part, "functionResponse"):
        yield Event("result", result.get("response"), result.get("id"), result.get("name"))
        notes[MEDIA_NOTE] += len(result.get("parts") or [])
    elif call := either_case(part, "toolCall"):
        yield Event("call", call.get("args"), call.get("id"), _hosted_tool(call))
    elif result := either_case(part, "toolResponse"):
        yield Event("result", result.get("response"), result.get("id"), _hosted_tool(result))
    elif code := either_case(part, "executableCode"):
        yield Event("call", code, None, "code_execution")
    elif run := either_case(part, "codeExecutionResult"):
        yield Event("result", run.get("output"), None, "code_execution")
    elif isinstance(text := part.get("text"), str):
        yield Event("reasoning" if part.get("thought") else role, text)
    elif either_case(part, "inlineData") or either_case(part, "fileData"):
        notes[MEDIA_NOTE] += 1
    else:
        skip_unknown("part", next(iter(without_nulls(part)), "empty"), part, notes)
