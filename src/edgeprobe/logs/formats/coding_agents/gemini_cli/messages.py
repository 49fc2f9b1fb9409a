"""One message's events. A call and its result may each be written in two or three places."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.content import BOOKKEEPING_NOTE, skip_unknown
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.apis.gemini import part_events
from edgeprobe.logs.formats.coding_agents.gemini_cli.turns import split_results, user_events
from edgeprobe.logs.trajectory import Author


def message_events(message: dict[str, Any], notes: Counter[str], prompter: Author) -> list[Event]:
    kind = message["type"]
    if kind == "user":
        typed = "\n".join(split_results(message.get("displayContent"), Counter())[0])
        return user_events(message.get("content"), notes, prompter, typed)
    if kind == "gemini":
        return _reply_events(message, notes)
    if kind in ("info", "warning", "error"):
        notes[BOOKKEEPING_NOTE] += 1
    else:
        skip_unknown("message", kind, message, notes)
    return []


def _reply_events(message: dict[str, Any], notes: Counter[str]) -> list[Event]:
    parts = part_events("assistant", message.get("content"), notes)
    thoughts = [
        Event("reasoning", f"{thought.get('subject', '')}: {thought.get('description', '')}")
        for thought in message.get("thoughts") or []
    ]
    if any(event.kind == "reasoning" for event in parts):
        thoughts = []
    recorded = message.get("toolCalls") or []
    calls = [Event("call", call.get("args"), call.get("id"), call["name"]) for call in recorded]
    # A part need not have the id that its call was given later.
    known = {call.id for call in calls} | ({None} if calls else set())
    parts = [event for event in parts if event.kind != "call" or event.id not in known]
    results = [_result(call, notes) for call in recorded if call.get("result") is not None]
    return [*thoughts, *parts, *calls, *results]


def _result(call: dict[str, Any], notes: Counter[str]) -> Event:
    """Return a call's own result. After a resync, each call lists those of its whole turn."""
    texts, results = split_results(call["result"], notes)
    own = [result for result in results if result.id == call.get("id")]
    own = own or [result for result in results if not result.id and result.name == call["name"]]
    outputs = [result.content for result in own or results] or texts
    return Event("result", "\n".join(outputs), call.get("id"), call["name"])


class Logged:
    """The calls and results so far, by which their further copies are known."""

    def __init__(self, events: list[Event]) -> None:
        self._calls: dict[Any, Event] = {}
        self._outputs: dict[Any, str] = {}
        for event in events:
            self.new_in(event)

    def new_in(self, event: Event) -> list[Event]:
        """Note an event, and return it, or whatever it adds if it is a copy."""
        if event.kind == "call":
            earlier = self._calls.get(event.id) if event.id else None
            if earlier and (event.id not in self._outputs or earlier == event):
                return []
            self._calls[event.id] = event
            self._outputs.pop(event.id, None)
        elif event.kind == "result":
            call_id = event.id or self._id_by_name(event.name)
            if call_id in self._outputs:
                return list(_addition(self._outputs[call_id], event.content))
            if call_id:
                self._outputs[call_id] = event.content
        return [event]

    def _id_by_name(self, name: Any) -> Any:
        ids = [call.id for call in self._calls.values() if call.name == name]
        unanswered = [call_id for call_id in ids if call_id not in self._outputs]
        return next(iter(unanswered or reversed(ids)), None)


def _addition(output: str, copy: str) -> Iterator[Event]:
    """Yield any text that was sent along with a result, and is not in the call's own record."""
    if copy.startswith(f"{output}\n"):
        yield from user_events(copy.removeprefix(f"{output}\n"), Counter(), "content")
