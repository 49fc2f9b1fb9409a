"""Calls written as `[name(key=value), ...]`, as in ToolACE. Names and keys may hold spaces."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from edgeprobe.logs.json_text import parse_embedded, parse_python, python_literal

_PIECE = re.compile(r""""(?:[^"\\]|\\.)*"|(?<!\w)'(?:[^'\\]|\\.)*'|[][(){},]""", re.DOTALL)


def bracket_calls(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Return each call's name and arguments, or nothing if the text is no such list."""
    text, calls = text.strip(), []
    for written in _split(text[1:-1]) if text.startswith("[") and text.endswith(")]") else ():
        # A name may have brackets of its own, so the arguments are in the last pair.
        opening = max((start for start, piece in _outermost(written) if piece == "("), default=0)
        pairs = [part.partition("=") for part in _split(written[opening + 1 : -1])]
        if not (opening and written.endswith(")") and all(equals for _, equals, _ in pairs)):
            return []
        calls.append((written[:opening].strip(), {k.strip(): _value(v) for k, _, v in pairs}))
    return calls


def _outermost(text: str) -> Iterator[tuple[int, str]]:
    """Yield the commas and opening brackets that are in no string and in no other bracket."""
    depth = 0
    for piece in _PIECE.finditer(text):
        if not depth:
            yield piece.start(), piece[0]
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))


def _split(text: str) -> list[str]:
    cuts = [-1, *(start for start, piece in _outermost(text) if piece == ","), len(text)]
    return [part for a, b in pairwise(cuts) if (part := text[a + 1 : b].strip())]


def _value(text: str) -> Any:
    if (parsed := parse_embedded(text)) is not None or text.strip() == "null":
        return parsed
    return python_literal(node) if (node := parse_python(text)) else text.strip()
