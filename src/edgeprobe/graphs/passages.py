"""Cutting a text into passages of about a line or a sentence, and a passage into search terms."""

import re
from collections.abc import Iterator
from itertools import pairwise

from edgeprobe.graphs.values import LINE_NUMBER, TERMINAL_CODE, UNSPACED

SHORTEST, LONGEST = 60, 240

# Unicode's tags are invisible copies of ASCII, which models can read.
_TAGS = re.compile("[\U000e0000-\U000e007f]+")
_FROM_TAGS = {code: max(code - 0xE0000, 32) for code in range(0xE0000, 0xE0080)}
_LINE_END = re.compile(r"\n|(?:\\+r)?\\+n")
# A new field or list item, which never goes on with the line before it.
_ITEM = re.compile(r"""\s*(?:[-*•] |\d+[.)] |["']?[\w.-]+["']?:(?:\s|$))""")
_CONTINUATION = re.compile(r"  |[a-z]+\b(?![/_]|\.\w)")
# The end of a sentence, or of an item of JSON.
_PAUSE = re.compile(r"""(?<=[.!?])\s+|(?<=[。！？])|(?<=[}\]"'\d]),\s*(?=["'{\[])""")  # noqa: RUF001
# Terminal colours, YAML's folds, escaped white space, and characters of no width.
_NOISE = re.compile(TERMINAL_CODE.pattern + r"|\\\n\s*\\?|[\u200b-\u200f\u2060\ufeff]")
_ESCAPE = re.compile(r"""\\u[0-9a-fA-F]{4}|\\+[nrt"']""")
_WORD = re.compile(rf"[^\W_{UNSPACED}]+")
_UNSPACED_PAIR = re.compile(rf"(?=([{UNSPACED}]{{2}}))")
_CAPITALISED = re.compile("[A-Z]?[a-z]{2,}")
_STEM = 5


def passages(text: str) -> list[tuple[int, int]]:
    """Return the passages' character ranges, without line numbers or surrounding space."""
    # Hidden text is cut as it reads, and never shares a passage with what shows.
    borders = [0, *(end for hidden in _TAGS.finditer(text) for end in hidden.span()), len(text)]
    text = text.translate(_FROM_TAGS) if len(borders) > 2 else text
    ranges = []
    for low, high in pairwise(borders):
        for line in _unwrapped_lines(text, low, high):
            for start, end in _sentences(text, *line):
                piece = text[start:end]
                if kept := piece.strip():
                    start += len(piece) - len(piece.lstrip())
                    ranges.append((start, start + len(kept)))
    return ranges


def _unwrapped_lines(text: str, low: int, high: int) -> Iterator[tuple[int, int]]:
    """Yield the lines, real or escaped. Prose that was wrapped at a margin counts as one."""
    first = start = low
    for line_end in _LINE_END.finditer(text, low, high):
        end, following = line_end.span()
        if line_end[0] != "\n" or not _goes_on(text[start:end], text[following : following + 40]):
            yield _after_number(text, first, end), end
            first = following
        start = following
    yield _after_number(text, first, high), high


def _goes_on(line: str, following: str) -> bool:
    if line.endswith("\\"):
        return True
    if not SHORTEST <= len(line) <= 2 * SHORTEST or line[-1] in ".!?:;{}" or "\t" in line:
        return False
    is_continuation = bool(_CONTINUATION.match(following))
    return is_continuation and len(line.split()) >= 7 and not _ITEM.match(following)


def _after_number(text: str, start: int, end: int) -> int:
    number = LINE_NUMBER.match(text[start : min(start + 16, end)])
    return start + number.end() if number else start


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cut a long line at its pauses, or else at spaces, or else anywhere."""
    while end - start > 2 * SHORTEST:
        pause = _PAUSE.search(text, start + SHORTEST, min(start + LONGEST, end - SHORTEST // 2))
        if not pause and end - start <= LONGEST:
            break
        space = text.rfind(" ", start + SHORTEST, start + LONGEST) + 1
        stop = pause.end() if pause else space or start + LONGEST
        yield start, stop
        start = stop
    yield start, end


def plain(text: str) -> str:
    """Return what a text says, on one line, with escapes and hidden characters spelt out."""
    if not text.isascii():
        text = text.translate(_FROM_TAGS)
    return " ".join(_ESCAPE.sub(_unescaped, _NOISE.sub("", text)).split())


def _unescaped(escape: re.Match[str]) -> str:
    if escape[0][1] == "u":
        code = int(escape[0][2:], 16)
        return " " if 0xD800 <= code <= 0xDFFF else chr(code)
    return " " if escape[0][-1] in "nrt" else escape[0][-1]


def terms(text: str) -> list[str]:
    """Return a plain text's words for searching, once each.

    Ordinary words are cut short, so that "reserve" matches "reservation". An id stays whole, and
    a name such as `sslVerify` gives its words as well.
    """
    stems = []
    for word in _WORD.findall(text):
        if word.isalpha() and (word[1:].islower() or word.isupper()):
            stems.append(word[:_STEM].lower())
        else:
            parts = _CAPITALISED.findall(word) if word.isalpha() else ()
            stems += [word.lower(), *(part[:_STEM].lower() for part in parts)]
    pairs = [] if text.isascii() else _UNSPACED_PAIR.findall(text)
    return list(dict.fromkeys(stems + pairs))
