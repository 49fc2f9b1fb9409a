"""All that happened in a session, and which part of it the agent still has.

This serves logs that name the records which a compaction forgets, or that write the whole context
again. A reader adds entries as they come, and asks for the messages at the end.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ABANDONED_NOTE
from edgeprobe.logs.events import Event, add_events
from edgeprobe.logs.trajectory import Message
from edgeprobe.logs.transcript import Transcript


@dataclass(eq=False)
class Entry:
    """One record of a log. `place` names it in an error."""

    id: Any
    events: list[Event] = field(default_factory=list)
    place: str = "a summary"
    time: str | None = None

    def take(self, event: Event) -> None:
        """Add a call that is parallel to this entry's others, or a result."""
        kinds = [own.kind for own in self.events]
        is_late_call = event.kind == "call" and "result" in kinds
        self.events.insert(kinds.index("result") if is_late_call else len(kinds), event)


class ContextTracker:
    def __init__(self, notes: Counter[str]) -> None:
        self.notes = notes
        # What the agent has now, in its order.
        self.context: list[Entry] = []
        # For each summary, the entries that were kept before it and after it.
        self.summaries: dict[Entry, tuple[list[Entry], list[Entry]]] = {}
        self._entries: list[Entry] = []

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self.context.append(entry)

    def undo(self, entries: list[Entry]) -> None:
        undone = set(entries)
        self._entries = [entry for entry in self._entries if entry not in undone]
        self.context = [entry for entry in self.context if entry not in undone]
        self.notes[ABANDONED_NOTE] += len(undone)

    def restart(self, context: list[Entry], summary: Entry | None = None) -> None:
        """Go on with this context, which holds earlier entries, new ones and any new summary."""
        known = set(self._entries)
        kept = [place for place, entry in enumerate(context) if entry in known or entry is summary]
        end = max(kept, default=-1) + 1
        head, later = context[:end], context[end:]
        if summary is None:
            head.append(summary := Entry(None))
        cut = head.index(summary)
        self.summaries[summary] = head[:cut], head[cut + 1 :]
        # A summary can keep only what stands before it in the trajectory.
        self._entries += [entry for entry in head if entry not in known and entry is not summary]
        self._entries += [summary, *later]
        self.context = [*head, *later]

    def with_originals(self, copies: list[Entry]) -> list[Entry]:
        """Return a context that was written again, with the entries that it repeats put back.

        A copy is known by its id, its calls' ids or its text. An original stays as the agent first
        saw it, although its copy may be shortened, and takes the copy's id.
        """
        by_id: dict[Any, list[Entry]] = defaultdict(list)
        holders: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        named = {copy.id for copy in copies} - {None}
        for entry in self.context:
            by_id[entry.id].append(entry)
            for event in entry.events:
                if entry.id not in named or event.kind in ("call", "result"):
                    for mark in _marks(event):
                        holders[mark].append(entry)
        # Backwards, because words and ids repeat, and it is the latest turns that are kept.
        groups = [
            _originals(copy, by_id[copy.id] if copy.id in named else [], holders)
            for copy in reversed(copies)
        ]
        context = dict.fromkeys(entry for group in reversed(groups) for entry in group)
        return [entry for entry in context if entry.events]

    def messages(self) -> tuple[Message, ...]:
        transcript = Transcript(self.notes)
        places: dict[Entry, list[int]] = defaultdict(list)
        for entry in self._entries:
            transcript.time = entry.time
            with at(entry.place):
                if entry in self.summaries:
                    # Two entries of the assistant's may share a message.
                    before, after = (
                        dict.fromkeys(place for kept in side for place in places[kept])
                        for side in self.summaries[entry]
                    )
                    text = [event.content for event in entry.events]
                    transcript.restart(text, before, [p for p in after if p not in before])
                    places[entry].append(transcript.position() - 1)
                    continue
                for event in entry.events:
                    add_events(transcript, [event])
                    places[entry].append(transcript.position() - 1)
        return transcript.messages()


def _originals(
    copy: Entry, same_id: list[Entry], holders: dict[tuple[str, ...], list[Entry]]
) -> list[Entry]:
    """Return the entries that one copy repeats, and then whatever is new in it."""
    originals, new = list(same_id), []
    for event in copy.events:
        if same_id and event.kind not in ("call", "result"):
            continue
        # A call with an id of its own is a new call, even if it has an earlier one's arguments.
        if candidates := holders[next(_marks(event))]:
            originals.append(candidates.pop())
        else:
            new.append(event)
    if not originals:
        return [copy]
    for original in originals:
        original.id = copy.id
    for event in new:
        if event.kind in ("call", "result"):
            originals[0].take(event)
    told = [event for event in new if event.kind == "user"]
    return [*originals, replace(copy, events=told)] if told else originals


def _marks(event: Event) -> Iterator[tuple[str, ...]]:
    """Yield what an event and its copy have in common, the surest first."""
    if event.id:
        yield event.kind, str(event.id)
    if event.kind == "call":
        yield event.kind, str(event.name), json.dumps(event.content or {}, sort_keys=True)
    elif event.kind == "result":
        yield event.kind, "", str(event.name)
    else:
        yield event.kind, str(event.content).strip()
