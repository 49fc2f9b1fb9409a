"""A message's text and reasoning, from the content blocks that the APIs have in common."""

import json
import re
from collections import Counter
from typing import Any

from edgeprobe.logs.json_text import without_nulls
from edgeprobe.logs.protocol import has_keys
from edgeprobe.utils.text import shorten

_TEXT = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_REASONING = ("thinking", "reasoning", "redacted_thinking")
_MEDIA = (
    "image", "image_url", "input_image", "computer_screenshot", "audio", "input_audio", "video",
    "video_url", "file", "input_file", "document", "container_upload", "text-plain",
)  # fmt: skip
_PAYLOADS = {"image_url", "source", "base64", "file_data", "file_url", "mimeType"}

_TOOL_LIKE = re.compile(
    r"tool|function|call|result|response|output|input|arg|action", re.IGNORECASE
)
COMPACTION_NOTE = "context compactions (later calls are read on the summary and what followed it)"
ABANDONED_NOTE = "records that were rewound or left on a side branch (left out)"
BOOKKEEPING_NOTE = "bookkeeping records (left out)"
ENCRYPTED_SUMMARY_NOTE = "compactions whose summary is encrypted or not logged (read as empty)"
FAILED_COMPACTION_NOTE = "compactions that failed (left out)"
MEDIA_NOTE = "images, audio and files left out of messages"


def read_content(content: Any, notes: Counter[str], *, is_result: bool = False) -> tuple[str, str]:
    if content is None or isinstance(content, str):
        return content or "", ""
    blocks = content if isinstance(content, list) else [content]
    if is_result and not (
        blocks and all(_is_text(b) or _is_payload(b) or _is_document(b) for b in blocks)
    ):
        return json.dumps(content, ensure_ascii=False), ""
    texts, thoughts = [], []
    for block in blocks:
        kind: Any = block.get("type") if isinstance(block, dict) else block
        if isinstance(block, str):
            texts.append(block)
        elif kind is None and isinstance(block, dict) and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif _is_text(block):
            texts.append(block[_TEXT[kind]])
        elif kind in list(_TEXT):
            raise ValueError(f"content block {kind!r} holds no string under {_TEXT[kind]!r}")
        elif (parts := _document_parts(block)) is not None:
            texts.append("\n".join(read_content(part, notes)[0] for part in parts if part))
        elif kind in _MEDIA:
            notes[MEDIA_NOTE] += 1
        elif kind == "compaction":  # `Transcript` has taken those that hold a summary.
            notes["compactions that gave no summary (the context went on as it was)"] += 1
        elif kind in _REASONING:
            thoughts.append(_reasoning(block))
            notes["encrypted or empty reasoning blocks (left out)"] += not thoughts[-1]
        else:
            skip_unknown("content block", kind, block, notes)
    return "\n".join(texts), "\n".join(filter(None, thoughts))


def skip_unknown(what: str, kind: object, fields: Any, notes: Counter[str]) -> None:
    """Count something of an unknown kind, or refuse it if it could hold a call or a result."""
    is_named = isinstance(kind, str) and isinstance(fields, dict)
    if not is_named or any(map(_TOOL_LIKE.search, [str(kind), *without_nulls(fields)])):
        raise unknown_call(what, kind)
    count_unknown(what, kind, notes)


def unknown_call(what: str, kind: object) -> ValueError:
    """Return the error for what may be a call. To pass over it would give a wrong graph."""
    return ValueError(f"{what} {kind!r} is not part of this format, and may be a call")


def count_unknown(what: str, kind: object, notes: Counter[str], fate: str = "left out") -> None:
    notes[f"{what}s of the unknown kind {shorten(str(kind), 40)!r} ({fate})"] += 1


def is_attached(block: Any) -> bool:
    """Say whether a block is a document or a search result that holds text."""
    return _document_parts(block) is not None


def is_summary(block: Any) -> bool:
    """Say whether a block stands in for all that came before it."""
    return has_keys(block, "type") and block["type"] == "compaction" and bool(block.get("content"))


def _is_document(block: Any) -> bool:
    return has_keys(block, "type", "source", "content") and block["type"] == "search_result"


def _document_parts(block: Any) -> list[Any] | None:
    """Return the title and text of a document or a search result, and None for other blocks."""
    if not isinstance(block, dict):
        return None
    kind, source = block.get("type"), block.get("source")
    if kind == "document" and has_keys(source, "type") and source["type"] in ("text", "content"):
        return [block.get("title"), block.get("context"), source.get("data", source.get("content"))]
    if kind == "search_result":
        return [block.get("title"), source, block.get("content")]
    if kind == "text-plain" and block.get("text"):
        return [block.get("title"), block["text"]]
    return None


def block_types(message: dict[str, Any]) -> list[str]:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    return [str(block.get("type")) for block in blocks if isinstance(block, dict)]


def _is_text(block: Any) -> bool:
    if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str):
        return False
    return kind in _TEXT and isinstance(block.get(_TEXT[kind]), str)


def _is_payload(block: Any) -> bool:
    """Tell media from a tool's own data, which may also hold {"type": "file"}."""
    if not isinstance(block, dict) or block.get("type") not in _MEDIA:
        return False
    return block["type"] in block or not _PAYLOADS.isdisjoint(block)


def _reasoning(block: dict[str, Any]) -> str:
    for key in ("summary",) if block.get("redacted") else (block["type"], "content", "summary"):
        if text := block.get(key):
            return text if isinstance(text, str) else "\n".join(part["text"] for part in text)
    return ""
