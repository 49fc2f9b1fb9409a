"""The JSON values in a text, whether it holds one document or JSON Lines."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from edgeprobe.logs.checks import NESTING, check_nesting

_NOT_SPACE = re.compile(r"\S")
_NEXT_VALUE = re.compile(r"(?<=\n)(?=[^\s\]}])")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class Broken:
    """Stands where a value could not be read. The message follows the file's name."""

    message: str
    # The value stops short, in the line where it starts, as when a log is still being written.
    is_unfinished_line: bool = False


def json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Yield every top-level value, with the line that it starts on."""
    line, value, rest = 1, None, 0
    for line, value, rest in _values_until_broken(text, 1):  # noqa: B007
        yield line, value
    if not isinstance(value, Broken):
        return
    # Go on at each later line that can start a value, so that one bad line costs one record.
    first, *others = _NEXT_VALUE.split(text[rest:])
    line += first.count("\n")
    for piece in others:
        yield from ((at, value) for at, value, _ in _values_until_broken(piece, line))
        line += piece.count("\n")


def _values_until_broken(text: str, first_line: int) -> Iterator[tuple[int, Any, int]]:
    decoder = json.JSONDecoder()
    start, end, line = 0, 0, first_line
    # Files that were joined keep their byte-order marks.
    while character := _NOT_SPACE.search(text, end):
        if character[0] == "\ufeff":
            end = character.end()
            continue
        line += text.count("\n", start, character.start())
        start = character.start()
        try:
            value, end = decoder.raw_decode(text, start)
            check_nesting(value)
            value = _whole_characters(value, text[start:end])
        except json.JSONDecodeError as error:
            value = _explain(error, start, line, first_line + error.lineno - 1)
        except (RecursionError, ValueError):
            value = Broken(
                f", line {line}: the JSON is nested too deeply (the limit is {NESTING} levels) or "
                "holds an enormous number. Remove that record."
            )
        yield line, value, start
        if isinstance(value, Broken):
            return


def parse_embedded(text: str) -> Any:
    """Parse JSON that a log holds as a string, or return None if it is no JSON."""
    try:
        return _whole_characters(json.loads(text), text)
    except (ValueError, RecursionError):
        return None


def decoded(value: Any) -> Any:
    """Read a field that some producers write as JSON and others as a string of JSON."""
    if not isinstance(value, str):
        return value
    parsed = parse_embedded(value)
    if parsed is None and value.strip() not in ("", "null"):
        raise ValueError(f"{value[:40]!r} starts no whole JSON value")
    check_nesting(parsed)
    return parsed


def parse_python(source: str) -> ast.expr | None:
    """Return the syntax tree of an expression. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def python_literal(node: ast.expr) -> Any:
    """Return a Python literal as a JSON value, and any other expression as its source."""
    try:
        return parse_embedded(json.dumps(ast.literal_eval(node)))
    except (ValueError, TypeError):
        return ast.unparse(node)


def _whole_characters(value: Any, source: str) -> Any:
    # Loggers that shorten text leave halves of emoji, which no tokenizer or terminal accepts.
    if not _SURROGATE_ESCAPE.search(source):
        return value
    raw = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
    return json.loads(raw.decode("utf-16", "replace"))


def _explain(error: json.JSONDecodeError, start: int, start_line: int, line: int) -> Broken:
    text = error.doc
    if text[start] not in "[{":
        return Broken(
            f", line {line}: unknown format; this is no JSON object or array. "
            "edgeprobe reads JSON and JSON Lines: export the log as one of these."
        )
    ends_early = error.msg.startswith("Unterminated") or re.fullmatch(
        r'[\w.+\\-]*"?\s*', text[error.pos :]
    )
    if ends_early:
        return Broken(
            f" is cut off: the JSON that starts on line {start_line} never ends. "
            "Copy the file again, or remove the unfinished record.",
            is_unfinished_line=text.find("\n", start) < 0,
        )
    return Broken(
        f", line {line}, column {error.colno}: broken JSON ({error.msg}) in the record that starts "
        f"on line {start_line}. Mend or remove that record; it may be cut off."
    )


def without_nulls(value: Any, spared: tuple[str, ...] = ()) -> Any:
    """Drop the null fields that some writers add, at any depth, but not inside `spared` keys."""
    if isinstance(value, dict):
        return {
            key: child if key in spared else without_nulls(child, spared)
            for key, child in value.items()
            if child is not None
        }
    return [without_nulls(child, spared) for child in value] if isinstance(value, list) else value


def either_case(fields: Mapping[str, Any], name: str) -> Any:
    """Return a field that REST APIs write in camelCase, and their Python SDKs in snake_case."""
    value = fields.get(name)
    return fields.get(re.sub("(?=[A-Z])", "_", name).lower()) if value is None else value
