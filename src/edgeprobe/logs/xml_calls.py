"""Calls that a model writes as XML, with a tag for the tool and one inside it for each argument."""

import re
from collections.abc import Iterable

_TAG = re.compile(r"<(/?)(\w+)>")


def xml_calls(text: str, tools: Iterable[str]) -> tuple[str, list[tuple[str, dict[str, str]]]]:
    """Return the text without its calls, and each call's name and arguments.

    This is no real XML, since nothing is escaped. A call that is never closed stays text.
    """
    opening = re.compile(f"<({'|'.join(map(re.escape, tools))})>")
    prose, calls, done, position = [], [], 0, 0
    while tag := opening.search(text, position):
        position = tag.end()
        if call := _arguments(text, tag[1], position):
            arguments, position = call
            prose.append(text[done : tag.start()])
            calls.append((tag[1], arguments))
            done = position
    return "\n".join(filter(None, map(str.strip, [*prose, text[done:]]))), calls


def _arguments(text: str, tool: str, position: int) -> tuple[dict[str, str], int] | None:
    """Return the arguments that start here, and where the call ends."""
    arguments: dict[str, str] = {}
    while tag := _TAG.search(text, position):
        name, position = tag[2], tag.end()
        if name == tool:
            return (arguments, position) if tag[1] else None
        closing = f"</{name}>"
        if tag[1] or (end := text.find(closing, position)) < 0:
            continue
        if name == "content":  # A file that is written may hold this tag itself.
            end = max(end, text.rfind(closing, end, text.find(f"</{tool}>", end)))
        arguments[name] = text[position:end].strip()
        position = end + len(closing)
    return None
