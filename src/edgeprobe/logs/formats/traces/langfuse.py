"""Langfuse's traces and observations, which are read as spans."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from edgeprobe.errors import UnsupportedRecord
from edgeprobe.logs import formats
from edgeprobe.logs.checks import MALFORMED, at
from edgeprobe.logs.envelope import is_conversation, is_item, reply_in
from edgeprobe.logs.events import events_of, listed
from edgeprobe.logs.formats.traces import otel
from edgeprobe.logs.formats.traces.otel.conventions import EXCHANGE, NOTES, has_messages
from edgeprobe.logs.formats.traces.otel.spans import Span, parse_time
from edgeprobe.logs.formats.traces.otel.stitching import conversations
from edgeprobe.logs.json_text import either_case, parse_embedded
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys, layout_if

LOOKS_FOR = "calls in the input and output of GENERATION observations, or TOOL observations"
_CHAT_FORMATS = (
    "anthropic",
    "bedrock",
    "gemini",
    "langchain",
    "openai-chat",
    "openai-responses",
    "vercel-ai",
)
_UNREAD = "Langfuse generations whose messages cannot be read (their tool observations are used)"
read = otel.read


def _is_observation(record: Any) -> bool:
    return has_keys(record, "id", "type") and all(
        either_case(record, k) for k in ("traceId", "startTime")
    )


def fit(record: Any) -> Fit:
    return layout_if(
        _is_observation(record)
        or (listed(record, _is_observation, "observations") and isinstance(record, dict))
    )


def split(records: Placed, file: LogFile) -> Placed:
    spans: list[Span] = []
    for place, record in records:
        with at(place):
            spans += [_span(seen, file) for seen in record.get("observations") or [record]]
    if not (stitched := list(conversations(spans))):
        raise UnsupportedRecord(
            f"none of its {len(spans)} observations is a TOOL, or a GENERATION whose input "
            "is a list of messages. Turn on the tracing of tools, or of the model's messages"
        )
    return [(f"observation {one.span}", one) for one in stitched]


def _span(seen: dict[str, Any], file: LogFile) -> Span:
    asked, answered, metadata = (_parsed(seen.get(key)) for key in ("input", "output", "metadata"))
    # What came in as OpenTelemetry keeps its attributes.
    attributes = dict(_parsed(metadata["attributes"])) if has_keys(metadata, "attributes") else {}
    attributes = {
        k: v for k, v in attributes.items() if not has_messages(Span("", "", 0, 0, {k: v}))
    }
    given = {"input.value": seen.get("input"), "output.value": seen.get("output")}
    attributes = given | {key: value for key, value in attributes.items() if value is not None}
    if "langsmith.span.kind" in attributes and has_keys(asked, "input") and len(asked) == 1:
        attributes["input.value"] = asked["input"]
    if seen["type"] in ("TOOL", "AGENT"):
        attributes = {
            "tool.name": seen.get("name"),
            **attributes,
            "openinference.span.kind": seen["type"],
        }
    elif seen["type"] == "GENERATION" and isinstance(asked, dict | list):
        try:
            attributes |= _exchange(asked, answered, file)
        except MALFORMED:
            file.notes[_UNREAD] += 1
    start, end = (parse_time(either_case(seen, key)) for key in ("startTime", "endTime"))
    trace, parent = either_case(seen, "traceId"), either_case(seen, "parentObservationId")
    return Span(seen["id"], trace, start, end or start, attributes, parent)


def _parsed(value: Any) -> Any:
    while isinstance(value, str) and isinstance(parsed := parse_embedded(value), dict | list | str):
        value = parsed
    return value


def _exchange(asked: Any, answered: Any, file: LogFile) -> dict[str, Any]:
    """Read a request and its reply, in whichever API's format they were sent."""
    request = asked if isinstance(asked, dict) and not is_item(asked) else {"messages": asked}
    key = next((key for key in ("messages", "contents", "input", "prompt") if key in request), "")
    given = request[key]
    if isinstance(given, str):
        given = {
            "role": "user",
            **({"parts": [{"text": given}]} if key == "contents" else {"content": given}),
        }
    history = list(_as_sent(given if isinstance(given, list) else [given]))
    whole = [*history, *_as_sent(_reply(answered))]
    if all(has_keys(part, "type") for m in whole for part in m.get("parts", [None])):
        return {"gen_ai.input.messages": history, "gen_ai.output.messages": whole[len(history) :]}
    reader = max(map(formats.named, _CHAT_FORMATS), key=lambda reader: reader.fit(whole))
    rest, notes = {k: v for k, v in request.items() if k != key}, Counter[str]()
    before = dict(reader.read({**rest, "messages": history}, replace(file, notes=Counter())))
    after = dict(reader.read({**rest, "messages": whole}, replace(file, notes=notes)))
    known, events = len(list(events_of(before["messages"]))), list(events_of(after["messages"]))
    if isinstance(answered, dict) and (
        choices := answered.get("choices", answered.get("candidates"))
    ):
        file.notes[otel.CHOICES_NOTE] += len(choices) - 1
    return {
        EXCHANGE: (events[:known], events[known:]),
        # The other notes are made again when the events are read.
        NOTES: {note: count for note, count in notes.items() if "left out" in note},
        "gen_ai.tool.definitions": after["tools"],
    }


def _as_sent(messages: list[Any]) -> Iterator[Any]:
    """Undo LangChain's logging: schemas as messages, calls set aside, a tool's name as role."""
    for message in messages:
        role, aside = message.get("role"), message.get("additional_kwargs")
        if aside is not None and role not in (None, "system", "user", "assistant", "tool"):
            yield {**message, "role": "tool", "name": role}
        elif not (role == "tool" and has_keys(message.get("content"), "function")):
            yield {**(aside or {}), **message}


def _reply(answered: Any) -> list[Any]:
    if is_conversation(answered):
        return list(answered)
    if is_item(answered):
        return [answered]
    if isinstance(answered, dict):
        inner = [answered[key] for key in ("content", "message") if is_item(answered.get(key))]
        return (
            reply_in(answered)
            or inner
            or answered.get("output")
            or [{"role": "assistant", **answered}]
        )
    if isinstance(answered, list):  # The Vercel AI SDK's calls.
        answered = [{"type": "tool-call", **part} for part in answered]
    return [{"role": "assistant", "content": answered}] if answered else []
