"""A span, from OTLP's JSON, the SDK's console output or a flat export."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from edgeprobe.logs.protocol import has_keys

_TRACE = ("trace_id", "traceId", "context.trace_id", "traceID")
_ID = ("span_id", "spanId", "context.span_id", "spanID")
_PARENT = ("parent_span_id", "parentSpanId", "parent_id", "parentId")


@dataclass(frozen=True)
class Span:
    id: str
    trace: str
    start: float
    end: float
    attributes: dict[str, Any]
    parent: str | None = None

    def first(self, *names: str) -> Any:
        return _first(self.attributes, *names)


def is_span(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    has_attributes = any(key.partition(".")[0] == "attributes" for key in record)
    has_attributes |= has_keys(record, "spanID", "tags")
    return has_attributes and _first(_with_context(record), *_TRACE) is not None


def batches_of(record: Any) -> Any:
    """Return OTLP's spans by resource, which Tempo keeps under other keys, or else None."""
    holder = record["trace"] if has_keys(record, "trace") else record
    batches = _first(holder, "resourceSpans", "batches") if isinstance(holder, dict) else None
    is_otlp = has_keys(holder, "resourceSpans") or (
        isinstance(batches, list) and any(has_keys(b, "resource") for b in batches)
    )
    return batches or [] if is_otlp else None


def spans_of(record: dict[str, Any]) -> Iterator[Span]:
    if (batches := batches_of(record)) is None:
        yield from map(_span, record["spans"] if has_keys(record, "traceID", "spans") else [record])
    for resource in batches or []:
        for scope in _first(resource, "scopeSpans", "instrumentationLibrarySpans") or []:
            yield from map(_span, scope.get("spans") or [])


def _first(fields: dict[str, Any], *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def _with_context(record: dict[str, Any]) -> dict[str, Any]:
    context = _first(record, "context", "_spanContext")
    return {**(context if isinstance(context, dict) else {}), **record}


def _span(record: dict[str, Any]) -> Span:
    fields = _with_context(record)
    attributes = {k.removeprefix("attributes."): v for k, v in record.items() if "." in k}
    # The GenAI conventions allow the messages on an event in place of the span.
    for holder in (*(_first(record, "events", "span_events", "logs") or []), record):
        attributes |= _attributes(_first(holder, "attributes", "fields") or {})
    attributes |= _attributes(record.get("tags") or {}) if "spanID" in record else {}
    start = parse_time(_first(record, "start_time", "startTimeUnixNano", "startTime", "timestamp"))
    end = parse_time(_first(record, "end_time", "endTimeUnixNano", "endTime"))
    span_id, trace = str(_first(fields, *_ID, "id")), str(_first(fields, *_TRACE))
    end = end or start + (record["duration"] if "spanID" in record else 0)
    return Span(span_id, trace, start, end, attributes, _parent(record))


def _parent(record: dict[str, Any]) -> str | None:
    holders = (*(record.get("references") or []), _first(record, "parent", "parentSpanContext"))
    ids = (_first(holder, *_ID) for holder in holders if isinstance(holder, dict))
    parent = _first(record, *_PARENT) or next(ids, None)
    return None if parent is None else str(parent)


def _attributes(raw: Any) -> dict[str, Any]:
    if isinstance(raw, list):
        return {entry["key"]: _otlp_value(entry.get("value")) for entry in raw}
    return dict(raw.items())


def _otlp_value(value: Any) -> Any:
    if not isinstance(value, dict):  # Jaeger writes the bare value.
        return value
    if "arrayValue" in value:
        return [_otlp_value(item) for item in value["arrayValue"].get("values", [])]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values", []))
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)


def parse_time(raw: Any) -> float:
    """Return a time in whatever unit the file uses, counted from 1970."""
    if isinstance(raw, list):
        return int(raw[0]) * 10**9 + int(raw[1])
    if isinstance(raw, str) and raw.isdigit():
        return int(raw)
    if isinstance(raw, str):
        moment = datetime.fromisoformat(raw)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return raw + 0 if raw else 0
