"""A call's arguments for a person: one by one, or in a line."""

import json
import re
from collections.abc import Iterator

from edgeprobe.report.shown_text import ShownText
from edgeprobe.utils.text import shorten

# The arguments that say most about a coding agent's call. Other calls show all of theirs.
_TELLING = re.compile(r"\$\.(command|cmd|pattern|query|url|(file_?)?path)(\[\d+\])?", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"^\*\*\* \w+ File: (.+)", re.MULTILINE)
_LONG_PATH = re.compile(r"(?<![^\s'\"=])/(?:[^\s/]+/){2,}(?=[^\s/]+/[^\s/]+/[^\s/]+)")


def fields_of(value: object, path: str = "$") -> Iterator[tuple[str, str]]:
    """Yield every value's path and text, as `leaves` does, and also true, false, null and []."""
    if isinstance(value, dict) and (value or path == "$"):
        for name, child in value.items():
            yield from fields_of(child, f"{path}.{name}")
    elif isinstance(value, list) and value:
        for number, child in enumerate(value):
            yield from fields_of(child, f"{path}[{number}]")
    else:
        yield path, value if isinstance(value, str) else json.dumps(value)


def label_of(path: str) -> str:
    """Return `edits[0].old` for `$.edits[0].old`. Arguments that are one text have no label."""
    return one_line(path.removeprefix("$").removeprefix("."))


def one_line(text: str) -> str:
    return " ".join(ShownText(text).text.split())


def gist_of(arguments: object, width: int) -> str:
    """Say in a line what a call does: its command, its file, or else all its arguments."""
    fields = list(fields_of(arguments))
    telling = [text for path, text in fields if _TELLING.fullmatch(path)]
    patches = (ShownText(text).text for _, text in fields if text.startswith("*** "))
    patched = [name for patch in patches for name in _PATCHED_FILE.findall(patch)]
    if chosen := patched or telling or [text for _, text in fields if len(fields) == 1]:
        line = " ".join(map(one_line, chosen))
    else:
        line = ", ".join(f"{label_of(path)}: {one_line(text)}" for path, text in fields)
    return shorten(_LONG_PATH.sub("…/", line[: 10 * width]), width)
