"""What the formats have in common: things said, calls and results, in order."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from edgeprobe.logs.trajectory import Author, Message
from edgeprobe.logs.transcript import Transcript


class Event(NamedTuple):
    # "call", "result", "reasoning", "restart" (with a summary), or the role that speaks.
    kind: str
    content: Any
    id: Any = None
    name: Any = None
    author: Author | None = None


def add_events(transcript: Transcript, events: Iterable[Event]) -> None:
    for event in events:
        if event.kind == "call":
            transcript.call(event.name, event.content, event.id)
        elif event.kind == "result":
            transcript.answer(event.content, event.id, event.name)
        elif event.kind == "restart":
            transcript.restart(event.content)
        elif event.kind == "reasoning":
            transcript.write("assistant", [{"type": "reasoning", "reasoning": event.content}])
        else:
            transcript.write(event.kind, event.content, event.author)


def events_of(messages: Iterable[Message]) -> Iterator[Event]:
    """Turn messages back into events, with each call's number for its id."""
    calls = 0
    for message in messages:
        if message.reasoning:
            yield Event("reasoning", message.reasoning)
        if message.role == "tool":
            yield Event("result", message.content, str(message.answers))
        elif message.restart:
            yield Event("restart", message.content)
        elif message.content:
            yield Event(message.role, message.content, author=message.author)
        for call in message.calls:
            yield Event("call", call.arguments, str(calls), call.name)
            calls += 1


def listed(record: Any, is_entry: Callable[[dict[str, Any]], object], *keys: str) -> list[Any]:
    """Return a format's entries: the record itself, or its list under one of these keys."""
    holders = [record.get(key) for key in keys] if isinstance(record, dict) else [record]
    lists = (holder for holder in holders if isinstance(holder, list))
    return next((x for x in lists if any(isinstance(e, dict) and is_entry(e) for e in x)), [])
