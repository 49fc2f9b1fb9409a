"""OpenTelemetry spans in the GenAI and OpenInference conventions, also from Jaeger and Tempo."""

from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import skip_unknown
from edgeprobe.logs.events import add_events
from edgeprobe.logs.formats.traces.otel.conventions import NOTES, unknown_kind
from edgeprobe.logs.formats.traces.otel.spans import Span, batches_of, is_span, spans_of
from edgeprobe.logs.formats.traces.otel.stitching import Conversation, conversations
from edgeprobe.logs.protocol import Fit, LogFile, Placed, as_meta, has_keys, layout_if
from edgeprobe.logs.times import iso_time
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = (
    "calls in gen_ai.input.messages, llm.input_messages and their outputs, or tool spans with "
    "arguments; most instrumentations record these only if content capture is on"
)
CHOICES_NOTE = "alternative choices of a reply (left out)"


def fit(record: Any) -> Fit:
    return layout_if(
        is_span(record) or batches_of(record) is not None or has_keys(record, "traceID", "spans")
    )


def split(records: Placed, file: LogFile) -> Placed:
    spans: list[Span] = []
    for place, record in records:
        with at(place):
            spans += spans_of(record)
    for kind in filter(None, map(unknown_kind, spans)):
        skip_unknown("span", str(kind), {}, file.notes)
    return [(f"span {one.span}", one) for one in conversations(spans)]


def read(record: Conversation, file: LogFile) -> dict[str, Any]:
    if record.fault:
        raise ValueError(record.fault)
    transcript = Transcript(file.notes)
    calls = 0
    for event in record.events:
        transcript.time = iso_time(record.call_times.get(calls))
        add_events(transcript, [event])
        calls += event.kind == "call"
    file.notes[CHOICES_NOTE] += record.other_choices
    file.notes.update(record.latest.first(NOTES) if record.latest else None)
    return {
        "id": record.span,
        "task_id": record.task,
        "messages": transcript.messages(),
        "tools": tool_schemas(record.tools),
        "meta": as_meta(**record.link),
    }
