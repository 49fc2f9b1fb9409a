"""Putting what is wrong with a record into words."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from pydantic import ValidationError

from edgeprobe.utils.text import shorten

# A format takes a record's shape for granted, so a wrong shape arrives as one of these.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        return (f'"{where}": ' if where else "") + fault["msg"].removeprefix("Value error, ")
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, KeyError):
        return f"the field {error} is missing"
    if isinstance(error, RecursionError):
        return TOO_DEEP
    return f"a field has the wrong type or length ({error})"


@contextmanager
def at(place: str) -> Iterator[None]:
    """Name the part of a record in which a fault lies."""
    try:
        yield
    except MALFORMED as error:
        raise ValueError(f"{place}: {cause(error)}") from error


FILE_BYTES = 1 << 30
NESTING = 100
# In a trajectory. The first is for the commands that look at every pair of calls.
CALLS, SINGLE_CALLS = 2000, 20_000

TOO_DEEP = f"the JSON is nested too deeply (the limit is {NESTING} levels)"


def check_nesting(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(NESTING):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    if level:
        raise ValueError(TOO_DEEP)


def check_calls(count: int, most: int = CALLS) -> None:
    if count > most:
        raise ValueError(f"it has more calls than the limit of {most:,} in a trajectory")


def outline(value: Any, depth: int = 2) -> str:
    """Describe a JSON value by its keys, for a message about a format that is not known."""
    if isinstance(value, list):
        return f"a list of {len(value)}" + (
            f", the first {outline(value[0], depth)}" if value else ""
        )
    if not isinstance(value, dict):
        return "a single value"
    keys = shorten(", ".join(value), 120) or "none"
    lists = (
        k
        for k, v in value.items()
        if depth and isinstance(v, list) and v and isinstance(v[0], dict)
    )
    inner = "".join(
        f'; "{shorten(k, 40)}" is {outline(value[k], depth - 1)}' for k in islice(lists, 1)
    )
    return f"an object with the keys {keys}{inner}"
