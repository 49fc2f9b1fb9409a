"""The actions and observations of OpenHands' version 0."""

from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.content import BOOKKEEPING_NOTE, MEDIA_NOTE, skip_unknown
from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.coding_agents.openhands.condensation import condense
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author

Record = dict[str, Any]
# These take no place among the events that a summary's offset counts.
_NOT_IN_VIEW = ("null", "change_agent_state", "agent_state_changed", "condensation_request")
_BOOKKEEPING = (*_NOT_IN_VIEW, "recall", "loop_recovery", "loop_detection", "success")
# The event stream adds these to what the model wrote.
_OWN_FIELDS = ("thought", "confirmation_state", "security_risk", "hidden", "blocking")
# With nobody there to answer a question, the harness does so in the user's name.
_HARNESS_OPENINGS = (
    "Please continue on whatever approach you think is suitable.",
    "Please continue working on the task on whatever approach you think is suitable.",
)
# Who wrote an observation that answers no call of the agent's.
_OBSERVED: dict[str, Author] = {
    **dict.fromkeys(("run", "run_ipython", "read", "edit", "browse", "mcp", "download"), "content"),
    **dict.fromkeys(("error", "user_rejected", "condense"), "harness"),
    "delegate": "agent",
}
_RECALLED = (
    "repo_name", "repo_directory", "repo_branch", "working_dir", "repo_instructions",
    "additional_agent_instructions", "conversation_instructions",
)  # fmt: skip


class Stream:
    def __init__(self, tracker: ContextTracker) -> None:
        self._tracker, self._notes = tracker, tracker.notes
        # The call that each action made, by the action's id.
        self._calls: dict[Any, Any] = {}
        self._delegated_task: str | None = None

    def add_event(self, event: Record, place: str) -> None:
        kind = event.get("action") or event.get("observation")
        if kind == "condensation":
            self._condense(event["args"])
            return
        events = list(self._action(event) if event.get("action") else self._observation(event))
        if not events and kind in _BOOKKEEPING:
            self._notes[BOOKKEEPING_NOTE] += 1
        elif not events:
            skip_unknown("event", kind, {}, self._notes)
        if events or kind not in _NOT_IN_VIEW:
            self._tracker.add(Entry(event.get("id"), events, place, time_of(event)))

    def _condense(self, fields: Record) -> None:
        forgotten = fields.get("forgotten_event_ids") or ()
        if (first := fields.get("forgotten_events_start_id")) is not None:
            forgotten = range(first, fields["forgotten_events_end_id"] + 1)
        # A new summary replaces the one before it.
        kept = [
            entry
            for entry in self._tracker.context
            if (not fields.get("summary") if entry.id == "summary" else entry.id not in forgotten)
        ]
        condense(self._tracker, kept, fields, "summary")

    def _action(self, event: Record) -> Iterator[Event]:
        action, fields = event["action"], event.get("args") or {}
        is_agent = event["source"] == "agent"
        if action == "system":
            yield Event("system", fields.get("content"))
        elif action == "message":
            text = fields.get("content") or ""
            self._notes[MEDIA_NOTE] += len(fields.get("image_urls") or [])
            author = None if is_agent else self._author(event["source"], text)
            yield Event("assistant" if is_agent else "user", text, author=author)
        elif is_agent and action not in _BOOKKEEPING:
            yield from self._call(event, fields)
        elif done := fields.get("command") or fields.get("code") or fields.get("path"):
            yield Event("user", done, author=self._author(event["source"], ""))

    def _author(self, source: str, text: str) -> Author:
        if source != "user" or text.startswith(_HARNESS_OPENINGS):
            return "harness"
        return "agent" if text == self._delegated_task else "user"

    def _call(self, event: Record, fields: Record) -> Iterator[Event]:
        if thought := fields.get("thought"):
            yield Event("assistant", thought)
        if event["action"] == "delegate":
            self._delegated_task = f"TASK: {(fields.get('inputs') or {}).get('task')}"
        made = event.get("tool_call_metadata") or {}
        call_id = made.get("tool_call_id") or f"event {event.get('id')}"
        self._calls[event.get("id")] = call_id
        choices = (made.get("model_response") or {}).get("choices") or [{"message": {}}]
        for call in choices[0]["message"].get("tool_calls") or []:
            if call["id"] == call_id:
                function = call["function"]
                yield Event("call", function.get("arguments"), call_id, function["name"])
                return
        arguments = {key: value for key, value in fields.items() if key not in _OWN_FIELDS}
        yield Event("call", arguments, call_id, made.get("function_name") or event["action"])

    def _observation(self, event: Record) -> Iterator[Event]:
        kind, extras = event.get("observation"), event.get("extras") or {}
        text = event.get("content")
        if kind == "delegate":
            text = (extras.get("outputs") or {}).get("content", text)
        call_id = (event.get("tool_call_metadata") or {}).get("tool_call_id")
        if call_id := call_id or self._calls.pop(event.get("cause", ""), None):
            yield Event("result", text, call_id)
        elif kind == "recall":
            texts = [extras.get(key) for key in _RECALLED]
            texts += [skill["content"] for skill in extras.get("microagent_knowledge") or []]
            if any(texts):
                yield Event("user", list(filter(None, texts)), author="harness")
        elif kind in _OBSERVED:
            yield Event("user", text, author=_OBSERVED[kind])
