"""Amazon Bedrock's Converse API, whose content blocks are named by their one key."""

import json
from collections import Counter
from typing import Any

from edgeprobe.logs.content import MEDIA_NOTE, read_content, skip_unknown
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.events import Event, add_events
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'content blocks with a "toolUse"'
_MEDIA = ("image", "video", "audio", "document")
_ATTACHED = ("document", "searchResult")


def fit(record: Any) -> Fit:
    lists = (item.get("content") for item in items_in(record) if "role" in item)
    blocks = [block for blocks in lists if isinstance(blocks, list) for block in blocks]
    is_ours = any(has_keys(b, "toolUse") or has_keys(b, "toolResult") for b in blocks)
    return Fit.MESSAGES if is_ours else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, add_message)


def add_message(transcript: Transcript, message: dict[str, Any]) -> None:
    content = message["content"]
    blocks: list[Any] = [{"text": content}] if isinstance(content, str) else content
    for block in blocks:
        if call := block.get("toolUse"):
            transcript.call(call["name"], call.get("input"), call.get("toolUseId"))
        elif result := block.get("toolResult"):
            texts = [_text(part, transcript.notes) for part in result.get("content") or []]
            transcript.answer("\n".join(filter(None, texts)), result.get("toolUseId"))
        elif thought := block.get("reasoningContent"):
            text = (thought.get("reasoningText") or {}).get("text")
            add_events(transcript, [Event("reasoning", text)])
        elif text := _text(block, transcript.notes):
            is_attached = message["role"] == "user" and any(map(block.get, _ATTACHED))
            transcript.write(message["role"], text, "content" if is_attached else None)


def _text(block: dict[str, Any], notes: Counter[str]) -> str:
    value: Any
    kind, value = next(((k, v) for k, v in block.items() if v is not None), ("text", ""))
    if kind == "text":
        return str(value)
    if kind in ("json", "searchResult"):
        return json.dumps(value, ensure_ascii=False)
    if kind == "guardContent" and "text" in value:
        return str(value["text"]["text"])
    if kind == "citationsContent":
        return "".join(part["text"] for part in value["content"])
    if kind == "document" and (source := value["source"]).keys() & {"text", "content"}:
        return read_content(source.get("text", source.get("content")), notes)[0]
    if kind in _MEDIA:
        notes[MEDIA_NOTE] += 1
    elif kind != "cachePoint":
        skip_unknown("content block", kind, block, notes)
    return ""
