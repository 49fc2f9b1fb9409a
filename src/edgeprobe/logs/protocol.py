"""What a format's reader is given, and what it must provide (docs/formats.md)."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any, Protocol, TypeGuard

from edgeprobe.logs.tools import Schemas
from edgeprobe.logs.trajectory import Trajectory

# Records, each with its place in the file.
Placed = list[tuple[str, Any]]


class Fit(IntEnum):
    """How surely a record is in a format. The surest format reads it; a tie is ambiguous."""

    NONE = 0
    # Messages that any chat format could hold.
    PLAIN = 1
    # Messages or calls that are written in this format's way.
    MESSAGES = 2
    # An API's messages, with marks in them that only this agent writes.
    AGENT = 3
    # A record with this format's own fields.
    LAYOUT = 4


@dataclass(frozen=True)
class LogFile:
    """The file that a record came from."""

    path: Path
    # The schemas that the user gave.
    tools: Schemas
    # The values of another file that a record depends on, or none if there is no such file.
    values_of: Callable[[Path], list[Any]]
    # Files added to this list are read as logs too, unless they are read anyway.
    included: list[Path]
    notes: Counter[str] = field(default_factory=Counter)


class LogFormat(Protocol):
    """A reader of one layout of JSON records: any object or module with these two functions.

    It may also have `LOOKS_FOR`, a phrase for the message about a file with no calls, and, where a
    record is not one trajectory, `split(records, file)`, which regroups `(place, record)` pairs.
    A format of your own may name its default oracle in `ORACLE`, which is otherwise "origin".
    """

    def fit(self, record: Any, /) -> int:
        """Say whether a JSON value is one record of this format, as a bool or a `Fit`."""

    def read(self, record: Any, file: LogFile, /) -> Trajectory | Mapping[str, Any]:
        """Return the record's trajectory, or its fields. Raise ValueError for a bad record."""


def has_keys(record: Any, *keys: str) -> TypeGuard[dict[str, Any]]:
    return isinstance(record, dict) and all(key in record for key in keys)


def layout_if(condition: object) -> Fit:
    return Fit.LAYOUT if condition else Fit.NONE


def as_meta(**fields: Any) -> dict[str, str]:
    return {key: str(value) for key, value in fields.items() if value is not None}
