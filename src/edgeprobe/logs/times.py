"""When a record was written, as ISO 8601 text."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from edgeprobe.logs.protocol import has_keys

_PLACES = (
    ("timestamp",),
    ("created_at",),
    ("createdAt",),
    ("ts",),
    ("extra", "timestamp"),  # mini-swe-agent
    ("usage", "timestamp"),  # Amp
    ("info", "time", "created"),  # opencode
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,]*(?:Z|[+-][\d:]+)?")
# Seconds since 1970, from 2001 to 2286. No other unit of those years falls in this range.
_EARLIEST, _LATEST = 1e9, 1e10


def time_of(record: Any) -> str | None:
    """Return a record's time, from any of the places where logs keep it."""
    for keys in _PLACES:
        value = record
        for key in keys:
            value = value[key] if has_keys(value, key) else None
        if time := iso_time(value):
            return time
    return None


def iso_time(value: Any) -> str | None:
    """Keep a written time as it is, and turn a count since 1970 into UTC. Others give None."""
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and _ISO.fullmatch(value):
            datetime.fromisoformat(value)  # Refuses a day or an hour that does not exist.
            return value.replace(" ", "T")
        for per_second in (1, 1e3, 1e6, 1e9):
            if _EARLIEST <= (seconds := float(value) / per_second) < _LATEST:
                moment = datetime.fromtimestamp(seconds, UTC)
                return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return None
