"""A file's values → its records, each with its place and the formats that fit it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from edgeprobe.logs import formats
from edgeprobe.logs.envelope import is_conversation, is_item
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.protocol import has_keys

# Names the formats that fit a record best.
Candidates = Callable[[Any], tuple[str, ...]]


class FileRecord(NamedTuple):
    place: str
    record: Any
    formats: tuple[str, ...]


def is_one_conversation(values: list[Any], candidates: Candidates) -> bool:
    """Say whether each of a file's values is a message."""
    return bool(values) and all(is_item(value) and not candidates(value) for value in values)


def is_event_log(values: list[Any]) -> bool:
    """Say whether a file's values are together one session, with an event on each line."""
    readers = (formats.named(name) for name in formats.NAMES)
    return any(hasattr(reader, "is_event") and reader.fit(values) for reader in readers)


def _unpacked(record: Any) -> Any:
    """Decode the messages of a table's row, which often holds them as a string of JSON."""
    for key in ("messages", "conversations", "conversation", "contents"):
        if has_keys(record, key) and isinstance(text := record[key], str):
            parsed = parse_embedded(text)
            return {**record, key: parsed} if is_conversation(parsed) else record
    return record


def records_in(
    lines: list[tuple[int, Any]], candidates: Candidates, *, numbered: bool
) -> Iterator[FileRecord]:
    values = [value for _, value in lines]
    if is_one_conversation(values, candidates) or (is_event_log(values) and candidates(values)):
        yield FileRecord("record 1", values, candidates(values))
        return
    for line, value in lines:
        value = _unpacked(value)
        fitting = candidates(value)
        records = None if fitting else _listed_records(value, candidates)
        if records is None:
            yield FileRecord(f"line {line}" if numbered else "record 1", value, fitting)
            continue
        prefix = f"line {line}, " if numbered else ""
        for number, record in enumerate(map(_unpacked, records), 1):
            yield FileRecord(f"{prefix}record {number}", record, candidates(record))


def _listed_records(value: Any, candidates: Candidates) -> list[Any] | None:
    """Return an array's items, or those of the one array of records that an object wraps."""
    if isinstance(value, list):
        return None if is_conversation(value) else value
    fields = value.values() if isinstance(value, dict) else ()
    lists = [
        v for v in fields if isinstance(v, list) and v and v[0] and candidates(_unpacked(v[0]))
    ]
    return lists[0] if len(lists) == 1 else None
