"""Telling the nulls with which Arrow pads a table from those that an agent sent."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from edgeprobe.logs.checks import MALFORMED
from edgeprobe.logs.envelope import PAYLOAD_KEYS, have_same_keys, items_in
from edgeprobe.logs.tools import tool_schemas

# The keys that lead to a field.
KeyPath = tuple[str, ...]


class _Payload(NamedTuple):
    """A call's arguments or its result, and the key that they stand under."""

    tool: str
    key: str
    fields: dict[str, Any]


def drop_padding(records: list[Any]) -> int:
    """Delete the padding in the calls and results of one file's records, and count it.

    Arrow gives the arguments of all calls the same keys. A null is padding if its key belongs to
    other tools only. Under a key that the tool does take, the agent may have sent it, so it stays.
    """
    conversations = [items_in(record) for record in records]
    if not all(map(have_same_keys, conversations)) or not _has_own_null(conversations):
        return 0
    payloads_by_key: dict[str, list[_Payload]] = defaultdict(list)
    for payload in _payloads(conversations):
        payloads_by_key[payload.key].append(payload)
    parameters = _parameters(records)
    return sum(
        _drop_foreign_keys(payloads, parameters if key in ("arguments", "args", "input") else {})
        for key, payloads in payloads_by_key.items()
        if have_same_keys([payload.fields for payload in payloads])
    )


def _drop_foreign_keys(payloads: list[_Payload], parameters: dict[str, set[str]]) -> int:
    filled_by: dict[KeyPath, set[str]] = defaultdict(set)
    nulls = []
    for payload in payloads:
        for path, holder in _fields(payload.fields):
            if holder[path[-1]] is None:
                nulls.append((payload.tool, path, holder))
            else:
                filled_by[path].add(payload.tool)
    dropped = 0
    for tool, path, holder in nulls:
        has_schema = tool in parameters and len(path) == 1
        is_foreign = path[0] not in parameters[tool] if has_schema else bool(filled_by[path])
        if is_foreign and tool not in filled_by[path]:
            del holder[path[-1]]
            dropped += 1
    return dropped


def _fields(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Yield each field's path, at any depth, with the object that holds it."""
    if isinstance(value, list):
        for child in value:
            yield from _fields(child, path)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield (*path, key), value
            yield from _fields(child, (*path, key))


def _has_own_null(messages: Any) -> bool:
    """Say whether there is a null outside the calls' arguments and results."""
    return any(
        holder[path[-1]] is None and set(PAYLOAD_KEYS).isdisjoint(path[:-1])
        for path, holder in _fields(messages)
    )


def _payloads(messages: Any) -> Iterator[_Payload]:
    for path, holder in _fields(messages):
        key, tool = path[-1], holder.get("name") or holder.get("toolName")
        is_outermost = key in PAYLOAD_KEYS and set(PAYLOAD_KEYS).isdisjoint(path[:-1])
        if is_outermost and isinstance(tool, str) and isinstance(holder[key], dict):
            yield _Payload(tool, key, holder[key])


def _parameters(records: list[Any]) -> dict[str, set[str]]:
    """Return the names of each tool's parameters, where a record has its schema."""
    parameters: dict[str, set[str]] = defaultdict(set)
    for record in (record for record in records if isinstance(record, dict)):
        with suppress(*MALFORMED):  # The record's reader reports a bad schema.
            for schema in tool_schemas(record.get("tools")):
                properties = schema["function"]["parameters"]["properties"]
                names = {name for name, about in properties.items() if about is not None}
                parameters[schema["function"]["name"]] |= names
    return parameters
