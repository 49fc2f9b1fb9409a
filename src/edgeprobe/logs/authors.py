"""Telling apart the authors of one user's turn, where a harness marks its own text with tags."""

import re
from collections.abc import Iterator, Mapping

from edgeprobe.logs.trajectory import Author


def split_by_tags(
    text: str, authors: Mapping[str, Author], rest: Author = "user"
) -> Iterator[tuple[Author, str]]:
    """Cut a text into its tagged elements, tags and all, and the pieces between them.

    An element begins a line, or follows another, and is closed. So a prompt that only mentions a
    tag stays whole. `authors` says who writes each tag, and the other pieces are by `rest`.
    """
    names = "|".join(map(re.escape, authors))
    opening = re.compile(rf"[ \t]*<({names})(?:\s[^<>]*)?>")
    next_opening = re.compile(rf"^{opening.pattern}", re.MULTILINE)
    done = position = 0
    unclosed: set[str] = set()
    while tag := opening.match(text, position) or next_opening.search(text, position):
        end = None if tag[1] in unclosed else _element_end(text, tag[1], tag.end())
        if end is None:
            unclosed.add(tag[1])
            position = tag.end()
            continue
        if between := text[done : tag.start()].strip():
            yield rest, between
        yield authors[tag[1]], text[tag.start() : end].strip()
        done = position = end
    if text[done:].strip():
        yield rest, text[done:].strip() if done else text


def opening_tag(text: str) -> str | None:
    """Return the name of the element with which a text begins, if that element is closed."""
    tag = re.match(r"\s*<([\w-]+)(?:\s[^<>]*)?>", text)
    return tag[1] if tag and _element_end(text, tag[1], tag.end()) else None


def _element_end(text: str, name: str, start: int) -> int | None:
    """Find the last closing tag before the next such element: a file inside may hold one too."""
    closing = re.compile(rf"</{re.escape(name)}(?:\s[^<>]*)?>")
    if not (first := closing.search(text, start)):
        return None
    following = re.compile(rf"<{re.escape(name)}[\s>]").search(text, first.end())
    *_, last = closing.finditer(text, first.start(), following.start() if following else len(text))
    return last.end()
