"""OpenHands' event streams: the actions and observations of version 0, and the SDK's events."""

from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.context_tracker import ContextTracker
from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.coding_agents.openhands import sdk, version0
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.tools import tool_schemas

LOOKS_FOR = "actions of the agent other than messages"


def is_event(entry: dict[str, Any]) -> bool:
    is_stream = has_keys(entry, "action", "args") or has_keys(entry, "observation", "extras")
    return "source" in entry and (is_stream or str(entry.get("kind")).endswith("Event"))


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event, "history", "trajectory", "events"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    events = listed(record, is_event, "history", "trajectory", "events")
    tracker = ContextTracker(file.notes)
    placed = [(f"event {number}", event) for number, event in enumerate(events, 1)]
    if any("kind" in event for event in events):
        placed = sdk.live_branch(placed, _stored_leaf(record, file), file.notes)
        placed = sdk.with_whole_acp_calls(placed)
    # The calls of one response are parallel, although each is stored beside its own result.
    turns: dict[Any, list[tuple[str, Any]]] = {}
    for place, event in placed:
        turns.setdefault(_response(event) or id(event), []).append((place, event))
    stream = version0.Stream(tracker)
    for place, event in (pair for turn in turns.values() for pair in turn):
        with at(place):
            if "kind" in event:
                sdk.add_event(tracker, event, place)
            else:
                stream.add_event(event, place)
    task = record.get("instance_id") if isinstance(record, dict) else None
    offered = (event.get("args") or {} for event in events if event.get("action") == "system")
    return {
        "id": task,
        "task_id": task,
        "messages": tracker.messages(),
        "tools": tool_schemas(next(offered, {}).get("tools")),
    }


def _stored_leaf(record: Any, file: LogFile) -> Any:
    """Return the id of the event that the conversation's state says is its latest."""
    is_folder = file.path.name == "events"
    states = file.values_of(file.path.with_name("base_state.json")) if is_folder else [record]
    return next((s["leaf_event_id"] for s in states if has_keys(s, "leaf_event_id")), None)


def _response(event: dict[str, Any]) -> Any:
    made = (event.get("tool_call_metadata") or {}).get("model_response") or {}
    return "action" in event and (event.get("llm_response_id") or made.get("id"))
