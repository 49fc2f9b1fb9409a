"""Google's Agent Development Kit: a session, or its events."""

from collections import Counter
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE
from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.events import Event, listed
from edgeprobe.logs.formats.apis.gemini import content_events
from edgeprobe.logs.json_text import either_case
from edgeprobe.logs.protocol import Fit, LogFile, Placed, layout_if
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author

LOOKS_FOR = 'events whose content has a "functionCall"'
# Any other author is an agent's name.
_AUTHORS: dict[str, Author] = {"user": "user", "system": "harness"}
# ADK makes these calls to its client. The model neither makes nor sees them.
_OWN_CALLS = ("adk_request_credential", "adk_request_confirmation", "adk_framework")


def is_event(entry: dict[str, Any]) -> bool:
    return "author" in entry and (
        "actions" in entry or either_case(entry, "invocationId") is not None
    )


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event, "events"))


def split(records: Placed, file: LogFile) -> Placed:
    """Give each branch a trajectory, since agents that run side by side do not see each other."""
    threads: Placed = []
    for place, record in records:
        logged = listed(record, is_event, "events")
        events = _not_rewound(logged)
        file.notes[ABANDONED_NOTE] += sum(not _rewind(event) for event in logged) - len(events)
        session = record.get("id") if isinstance(record, dict) else None
        branches = dict.fromkeys(event.get("branch") or "" for event in events) or {"": None}
        for leaf in [b for b in branches if not any(o != b and _sees(o, b) for o in branches)]:
            seen = [event for event in events if _sees(leaf, event.get("branch") or "")]
            threads.append((place, (session, leaf, seen)))
    return threads


def read(record: tuple[Any, str, list[Any]], file: LogFile) -> dict[str, Any]:
    session, branch, events = record
    tracker = ContextTracker(file.notes)
    # The times that each entry covers: an event's own, or the range that a summary stands for.
    times: dict[Entry, tuple[float, float]] = {}
    for number, event in enumerate(events, 1):
        with at(place := f"event {number}"):
            if compaction := (event.get("actions") or {}).get("compaction"):
                _compact(tracker, compaction, times)
            elif said := _events(event, file.notes):
                tracker.add(entry := Entry(None, said, place, time_of(event)))
                times[entry] = (event.get("timestamp") or 0,) * 2
            else:
                file.notes[BOOKKEEPING_NOTE] += 1
    return {
        "id": f"{session}/{branch}" if session and branch else session,
        "task_id": session,
        "messages": tracker.messages(),
    }


def _sees(branch: str, other: str) -> bool:
    return not other or f"{branch}.".startswith(f"{other}.")


def _rewind(event: dict[str, Any]) -> Any:
    return either_case(event.get("actions") or {}, "rewindBeforeInvocationId")


def _not_rewound(events: list[Any]) -> list[Any]:
    """Go backwards, as ADK does, so that a rewind which was itself undone has no effect."""
    starts = {either_case(e, "invocationId"): n for n, e in reversed(list(enumerate(events)))}
    kept, number = [], len(events) - 1
    while number >= 0:
        if invocation := _rewind(events[number]):
            number = min(number, starts.get(invocation, number))
        else:
            kept.append(events[number])
        number -= 1
    return kept[::-1]


def _compact(
    tracker: ContextTracker, compaction: dict[str, Any], times: dict[Entry, tuple[float, float]]
) -> None:
    """Put a summary in place of the events, and the earlier summaries, within its range."""
    start, end = (either_case(compaction, key) for key in ("startTimestamp", "endTimestamp"))
    content = either_case(compaction, "compactedContent")
    if None in (start, end, content):
        tracker.notes[BOOKKEEPING_NOTE] += 1
        return
    texts = [e for e in content_events(content, tracker.notes) if e.kind in ("user", "assistant")]
    times[summary := Entry(None, texts)] = start, end
    before = [e for e in tracker.context if times[e][0] < start and times[e][1] <= end]
    after = [e for e in tracker.context if times[e][1] > end]
    tracker.restart([*before, summary, *after], summary)


def _events(event: dict[str, Any], notes: Counter[str]) -> list[Event]:
    # A partial event is a streamed piece of one that follows whole.
    if event.get("partial"):
        return []
    if not event.get("content"):
        speech = {"user": "inputTranscription", "assistant": "outputTranscription"}
        heard = {role: (either_case(event, key) or {}).get("text") for role, key in speech.items()}
        return [Event(role, text) for role, text in heard.items() if text]
    author = _AUTHORS.get(event.get("author") or "user", "agent")
    return [
        said._replace(author=author) if said.kind == "user" else said
        for said in content_events(event["content"], notes)
        if said.name not in _OWN_CALLS
    ]
