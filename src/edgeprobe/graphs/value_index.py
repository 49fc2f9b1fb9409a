"""Finding the texts that hold a value, and the characters at which it stands there."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from edgeprobe.graphs.places import Place, Text
from edgeprobe.graphs.values import (
    LETTER,
    LINE_NUMBER,
    TERMINAL_CODE,
    TOKEN,
    leaves,
    normalise,
    readings,
)
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.utils.arrays import Ints

# A token goes on at a letter, and a number at a decimal point.
INSIDE_TOKEN = re.compile(rf"(?<={LETTER})(?={LETTER})|(?<=\d)(?=\.\d)|(?<=\d\.)(?=\d)")
_ESCAPE = re.compile(r'\\ud[89ab]..\\u[0-9a-f]{4}|\\u[0-9a-f]{4}|\\["\\/bfnrt]', re.IGNORECASE)


class ValueIndex:
    """The texts so far, indexed by token so that a search reads only those that could match.

    A value is matched whatever its spacing, and behind JSON's escapes, colours and line numbers.
    """

    def __init__(self) -> None:
        self._texts: list[tuple[Text, str]] = []
        self._with_token: dict[str, list[int]] = defaultdict(list)

    def add(self, text: Text) -> None:
        decoded = leaves(parse_embedded(text.content), as_written=True)
        strings = (text.content, *(leaf.text for leaf in decoded))
        forms = (normalise(form) for raw in strings for form in readings(raw))
        # No normalised value holds a line break, so none can match across two forms.
        searched = "\n".join(dict.fromkeys(forms))
        for token in set(TOKEN.findall(searched)):
            self._with_token[token].append(len(self._texts))
        self._texts.append((text, searched))

    def holders(self, value: str, *, latest_first: bool = False) -> Iterator[Text]:
        """Yield the texts that hold a value, which has single spaces, earliest first."""
        lists = [self._with_token.get(token, []) for token in TOKEN.findall(value)]
        candidates = min(lists, key=len) if lists else range(len(self._texts))
        for number in reversed(candidates) if latest_first else candidates:
            text, searched = self._texts[number]
            if find_value(searched, value) >= 0:
                yield text


def find_value(text: str, value: str) -> int:
    """Return where the value first stands, starting and ending on token boundaries, or -1."""
    start = text.find(value)
    while start >= 0 and any(INSIDE_TOKEN.match(text, end) for end in (start, start + len(value))):
        start = text.find(value, start + 1)
    return start


def locate(text: Text, value: str) -> Place:
    """Return the place of a value in a text that holds it."""
    if (start := find_value(text.content, value)) >= 0:
        return text.place(start, start + len(value))
    for unescaped, unnumbered in product((False, True), repeat=2):
        view, starts = _view(text.content, unescaped, unnumbered)
        if (start := find_value(view, value)) >= 0:
            return text.place(int(starts[start]), int(starts[start + len(value)]))
    # JSON may spell a number in another way, such as 1e3.
    return text.place()


@lru_cache(maxsize=64)
def _view(text: str, unescaped: bool, unnumbered: bool) -> tuple[str, Ints]:
    """Return the text as the index reads it, and where each character, and its end, came from."""
    starts: Ints = np.arange(len(text) + 1)
    removed = [(TERMINAL_CODE, "")] + [(LINE_NUMBER, "")] * unnumbered
    rewritings = [(_ESCAPE, None)] * unescaped + removed
    for pattern, replacement in (*rewritings, (re.compile(r"\s\s+|[^\S ]"), " ")):
        kept = np.ones(len(starts), bool)
        pieces, done = [], 0
        for match in pattern.finditer(text):
            new = _decoded(match[0]) if replacement is None else replacement
            kept[match.start() + len(new) : match.end()] = False
            pieces += [text[done : match.start()], new]
            done = match.end()
        text, starts = "".join(pieces) + text[done:], starts[kept]
    return text, starts


def _decoded(escape: str) -> str:
    try:
        return str(json.loads(f'"{escape}"'))
    except ValueError:
        return escape
