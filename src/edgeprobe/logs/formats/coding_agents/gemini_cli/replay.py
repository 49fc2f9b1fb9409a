"""Follows a session's lines, and tells a compression from a rewind and from a plain copy.

Whenever its context changes, Gemini CLI writes its list of messages again. The new list repeats
earlier messages, under their own ids or new ones, and says nothing of why it was written.
"""

from collections import Counter
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE, skip_unknown
from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.formats.coding_agents.gemini_cli.messages import Logged, message_events
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Message

Record = dict[str, Any]
_SNAPSHOT = "<state_snapshot"


class Replay:
    def __init__(self, notes: Counter[str]) -> None:
        self.session: Record = {}
        self._notes = notes
        self._tracker = ContextTracker(notes)
        # The messages by id, as Gemini CLI would load them.
        self._listed: dict[Any, Record] = {}
        # The places of those that the tracker lacks. A later line may still replace them.
        self._waiting: dict[Any, str] = {}
        self._counted: set[Any] = set()

    def is_subagent(self) -> bool:
        return self.session.get("kind") == "subagent"

    def add_message(self, message: Record, place: str) -> None:
        self._listed[message["id"]] = message
        self._waiting[message["id"]] = place

    def add_line(self, line: Record, place: str) -> None:
        if "$rewindTo" in line:
            self._rewind(line["$rewindTo"], place)
        elif "$patch" in line:
            self._patch(line["$patch"], place)
        elif "id" in line:
            self.add_message(line, place)
        elif "$set" in line or "sessionId" in line:
            self.session |= (fields := line.get("$set", line))
            if "messages" in fields:
                self._rewrite(fields["messages"], place)
        else:
            skip_unknown("record", line.get("type") or next(iter(line), ""), line, self._notes)

    def messages(self) -> tuple[Message, ...]:
        self._settle(list(self._waiting))
        return self._tracker.messages()

    def _rewind(self, first_undone: Any, place: str) -> None:
        ids = list(self._listed)
        end = ids.index(first_undone) if first_undone in ids else 0
        for name in ids[end:]:
            self._notes[ABANDONED_NOTE] += self._waiting.pop(name, None) is not None
        self._settle(list(self._waiting))
        self._rewrite([self._listed[name] for name in ids[:end]], place, is_rewind=True)

    def _patch(self, patch: Record, place: str) -> None:
        messages = dict(self._listed)
        for update in [patch, *(patch.get("updates") or [])]:
            if (old := messages.get(update.get("id"))) is not None:
                changed = {call["id"]: call for call in update.get("toolCalls") or []}
                calls = [c | changed.get(c.get("id"), {}) for c in old.get("toolCalls") or []]
                messages[update["id"]] = old | update | {"toolCalls": calls}
        for name in patch.get("removeIds") or []:
            messages.pop(name, None)
        for name in patch.get("orderIds") or []:
            if name in messages:
                messages[name] = messages.pop(name)
        self._rewrite(list(messages.values()), place)

    def _rewrite(self, messages: list[Record], place: str, is_rewind: bool = False) -> None:
        """Go on with a new list of messages."""
        listed = {message["id"]: message for message in messages}
        self._settle(self._written_before(listed))
        self._listed, self._waiting = listed, {}
        tracker = self._tracker
        logged = Logged([])
        context = tracker.with_originals([self._entry(m, place, logged) for m in messages])
        had, has = set(tracker.context), set(context)
        new = [entry for entry in context if entry not in had]
        # The standing context comes and goes when a session is resumed.
        turns = [e for e in tracker.context if _is_turn(e) or (e in tracker.summaries and e.events)]
        lost = [entry for entry in turns if entry not in has]
        summary = _summary_among(new) if lost else None
        if summary:
            tracker.restart(without_reply(context, summary, had, self._notes), summary)
        elif lost and not self._is_undone(lost, turns, new, is_rewind):
            tracker.restart(context)
        else:
            tracker.undo(lost)
            for entry in new:
                tracker.add(entry)

    def _is_undone(
        self, lost: list[Entry], turns: list[Entry], new: list[Entry], is_rewind: bool
    ) -> bool:
        """Say whether the last turns were taken back, as a rewind or a cancelled prompt does."""
        if any(entry in self._tracker.summaries for entry in lost):
            return False
        has_calls = any(event.kind == "call" for entry in lost for event in entry.events)
        is_cleared = lost == turns and has_calls
        return is_rewind or (
            lost == turns[-len(lost) :] and not is_cleared and not any(map(_is_turn, new))
        )

    def _written_before(self, listed: dict[Any, Record]) -> list[Any]:
        """Return the waiting ids, less the last ones if those were written for this new list."""
        ids = list(self._waiting)
        said = (name for name, m in self._listed.items() if m.get("type") in ("user", "gemini"))
        if all(name in listed for name in said):
            return ids
        end = len(ids)
        for place in reversed(range(len(ids))):
            message = self._listed[ids[place]]
            if ids[place] not in listed:
                break
            # A reply of the model's own is written as a string, and a copy as parts.
            is_copy = message.get("type") == "user" or isinstance(message.get("content"), list)
            is_summary = message.get("type") == "user" and _SNAPSHOT in str(message.get("content"))
            if is_summary or (is_copy and end == place + 1 and not message.get("toolCalls")):
                end = place
        return ids[:end]

    def _settle(self, ids: list[Any]) -> None:
        """Put waiting messages into the tracker, with one copy of each call and result."""
        by_id = {entry.id: entry for entry in self._tracker.context}
        logged = Logged([event for entry in self._tracker.context for event in entry.events])
        for name in ids:
            place = self._waiting.pop(name)
            with at(place):
                entry = self._entry(self._listed[name], place, logged)
            if name in by_id:
                for event in entry.events:
                    if event.kind in ("call", "result"):
                        by_id[name].take(event)
            elif entry.events:
                self._tracker.add(entry)

    def _entry(self, message: Record, place: str, logged: Logged) -> Entry:
        notes = Counter[str]() if message["id"] in self._counted else self._notes
        self._counted.add(message["id"])
        events = message_events(message, notes, "agent" if self.is_subagent() else "user")
        events = [new for event in events for new in logged.new_in(event)]
        return Entry(message["id"], events, place, time_of(message))


def without_reply(
    context: list[Entry], summary: Entry, had: set[Entry], notes: Counter[str]
) -> list[Entry]:
    """Leave out the stock reply to a summary, which the harness writes in the model's name."""
    place = context.index(summary) + 1
    if place == len(context) or context[place] in had or not _is_reply(context[place]):
        return context
    notes[BOOKKEEPING_NOTE] += 1
    return [*context[:place], *context[place + 1 :]]


def _is_reply(entry: Entry) -> bool:
    return all(event.kind == "assistant" for event in entry.events)


def _is_turn(entry: Entry) -> bool:
    return any(event.author != "harness" for event in entry.events)


def _summary_among(new: list[Entry]) -> Entry | None:
    told = [entry for entry in new if all(event.kind == "user" for event in entry.events)]
    for entry in told:
        if any(_SNAPSHOT in event.content for event in entry.events):
            return entry
    # The model may leave out the tags. Then all that is new is its summary, and the reply.
    turns = list(filter(_is_turn, new))
    return turns[0] if len(turns) == 2 and turns[0] in told and _is_reply(turns[1]) else None
