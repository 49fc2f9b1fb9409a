"""The values in a call's arguments or output, each with its place."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from edgeprobe.logs.trajectory import Call

SHORTEST_MATCH = 4

# Thai, Chinese, Japanese and Korean, which may put no space round a word.
UNSPACED = r"\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af"
LETTER = rf"[^\W{UNSPACED}]"
TOKEN = re.compile(LETTER + "+")
# As `cat -n`, `grep -n` and coding agents' file viewers write them.
LINE_NUMBER = re.compile(r"^[ \t]*\d+(?:\t|→|: ?| ?\| ?)", re.MULTILINE)
# A terminal's codes for colours and the like.
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CANDIDATE = re.compile(rf"[a-z]+://[^\s<>\"'`)\]]+|(?:{LETTER}|[./\\@~+-])+")
# What no ordinary word has: a digit, a separator of paths or names, or a capital within it.
_NOT_A_WORD = re.compile(r"[\d_/\\@]|\w\.\w\w|\w\w\.\w|[a-z][A-Z]")


class Leaf(NamedTuple):
    text: str
    # A path such as $.items[0].item_id
    place: str
    # The nearest key above it, so that a list's items take the list's key.
    key: str


def normalise(text: str) -> str:
    return " ".join(text.split())


def readings(text: str) -> list[str]:
    """Return a text as it is, then without a terminal's codes, then also without line numbers."""
    uncoloured = TERMINAL_CODE.sub("", text)
    return list(dict.fromkeys((text, uncoloured, LINE_NUMBER.sub("", uncoloured))))


def leaves(value: Any, *, as_written: bool = False) -> Iterator[Leaf]:
    """Yield the strings and numbers in a JSON value, as text. Booleans and null never count."""
    stack = [(value, "$", "")]
    while stack:
        item, place, key = stack.pop()
        if isinstance(item, dict):
            stack += [(child, f"{place}.{name}", name) for name, child in reversed(item.items())]
        elif isinstance(item, list):
            stack += [(item[n], f"{place}[{n}]", key) for n in reversed(range(len(item)))]
        elif isinstance(item, str):
            yield Leaf(item if as_written else normalise(item), place, key)
        elif item is not None and not isinstance(item, bool):
            yield Leaf(json.dumps(item), place, key)


def is_name(text: str) -> bool:
    """Say whether a text holds a path, address or id, and not only ordinary words."""
    return bool(_NOT_A_WORD.search(text) and TOKEN.search(text))


def values_within(arguments: object) -> Iterator[Leaf]:
    """Yield each whole value, and the paths, URLs and ids inside it, but no ordinary word."""
    for leaf in leaves(arguments):
        parts = (part.removeprefix("./").rstrip(".,;:") for part in _CANDIDATE.findall(leaf.text))
        for text in dict.fromkeys([leaf.text, *filter(is_name, parts)]):
            if len(text) >= SHORTEST_MATCH:
                yield leaf._replace(text=text)


def call_text(call: Call) -> str:
    """Return a call as text that is the same for identical calls."""
    return f"{call.name} {json.dumps(call.arguments, sort_keys=True, ensure_ascii=False)}"


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
