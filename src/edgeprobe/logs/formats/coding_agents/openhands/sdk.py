"""The events of OpenHands' SDK, which form a tree."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.branches import Link, parent_places, path_to
from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE, read_content, skip_unknown
from edgeprobe.logs.context_tracker import ContextTracker, Entry
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.coding_agents.openhands.condensation import condense
from edgeprobe.logs.protocol import Placed, has_keys
from edgeprobe.logs.times import time_of
from edgeprobe.logs.trajectory import Author

Record = dict[str, Any]
_ROOT = "__root__"
# These may be written after the last event of the tree, and say nothing of which branch is live.
_OUTSIDE_THE_TREE = ("ConversationStateUpdateEvent", "ConversationErrorEvent")
_BOOKKEEPING = (
    *_OUTSIDE_THE_TREE, "CondensationRequest", "HookExecutionEvent", "LLMCompletionLogEvent",
    "StreamingDeltaEvent", "TokenEvent", "PauseEvent", "InterruptEvent", "ServerErrorEvent",
)  # fmt: skip
# The harness gives these the user as their source.
_HARNESS_OPENINGS = ("Your previous response was blocked by the", "<<RESUMED CONVERSATION>>")
_NO_REASON = "User rejected the action"


def live_branch(events: Placed, leaf_id: Any, notes: Counter[str]) -> Placed:
    """Return the events that lead to the leaf, which by default is the last."""
    links = [Link(e.get("id"), e.get("parent_id"), e.get("parent_id") == _ROOT) for _, e in events]
    outside = {n for n, (_, event) in enumerate(events) if event.get("kind") in _OUTSIDE_THE_TREE}
    named = [n for n, link in enumerate(links) if leaf_id is not None and link.id == leaf_id]
    leaf = max(named or set(range(len(events))) - outside, default=None)
    live = outside.union(path_to(leaf, parent_places(links)))
    notes[ABANDONED_NOTE] += len(events) - len(live)
    return [events[number] for number in sorted(live)]


def with_whole_acp_calls(events: Placed) -> Placed:
    """Join the updates of each call that an ACP agent ran: a call where it starts, then its end."""
    whole: Placed = []
    calls: dict[Any, Record] = {}
    for place, event in events:
        if event.get("source") == "user":
            calls = {}
        if event.get("kind") != "ACPToolCallEvent":
            whole.append((place, event))
            continue
        call = calls.setdefault(event["tool_call_id"], {})
        if not call:
            start = {"kind": event["kind"], "acp_call": call, "timestamp": time_of(event)}
            whole.append((place, start))
        had_ended = _has_ended(call)
        call |= {key: value for key, value in event.items() if value is not None}
        if _has_ended(call) and not had_ended:
            whole.append((place, {"kind": event["kind"], "acp_result": call}))
    return whole


def _has_ended(call: Record) -> bool:
    if "status" in call:
        return call["status"] not in ("pending", "in_progress")
    return "raw_output" in call or "content" in call


def add_event(tracker: ContextTracker, event: Record, place: str) -> None:
    if event["kind"] == "Condensation":
        forgotten = set(event.get("forgotten_event_ids") or [])
        kept = [entry for entry in tracker.context if entry.id not in forgotten]
        condense(tracker, kept, event, f"{event.get('id')}-summary")
    elif events := list(_events(event, tracker.notes)):
        tracker.add(Entry(event.get("id"), events, place, time_of(event)))


def _events(event: Record, notes: Counter[str]) -> Iterator[Event]:
    added = read_content(event.get("extended_content"), notes)[0]
    if message := event.get("llm_message"):
        yield from _reasoning(message)
        text = read_content(message["content"], notes)[0]
        author = _author(event, text) if message["role"] == "user" else None
        yield Event(message["role"], text, author=author)
        if added:
            yield Event("user", added, author="harness")
    elif prompt := event.get("system_prompt"):
        yield Event("system", [part for part in (prompt, event.get("dynamic_context")) if part])
    elif call := event.get("tool_call"):
        yield from _reasoning(event)
        yield Event("assistant", event.get("thought"))
        function = call.get("function") or call
        yield Event("call", function.get("arguments"), event["tool_call_id"], function["name"])
    elif call := event.get("acp_call"):
        arguments = call.get("raw_input") or {"title": call["title"]}
        yield Event("call", arguments, call["tool_call_id"], call.get("tool_kind") or call["title"])
    elif call := event.get("acp_result"):
        yield Event("result", _acp_output(call, notes), call["tool_call_id"])
    elif "rejection_reason" in event:
        yield from _rejection(event)
    elif event.get("tool_call_id") and "tool_name" in event:
        seen = event.get("observation") or {}
        output = seen.get("content") or seen.get("output") or seen or event.get("error")
        text = read_content(output, notes, is_result=True)[0]
        yield Event("result", "\n".join(filter(None, [text, added])), event["tool_call_id"])
    elif event["kind"] == "CondensationSummaryEvent":
        yield Event("user", event["summary"], author="harness")
    elif event["kind"] in _BOOKKEEPING:
        notes[BOOKKEEPING_NOTE] += 1
    else:
        skip_unknown("event", event["kind"], {k: event[k] for k in event if "tool" in k}, notes)


def _reasoning(holder: Record) -> Iterator[Event]:
    blocks = [block.get("thinking") for block in holder.get("thinking_blocks") or []]
    if text := holder.get("reasoning_content") or "\n".join(filter(None, blocks)):
        yield Event("reasoning", text)


def _author(event: Record, text: str) -> Author:
    if event["source"] != "user" or text.startswith(_HARNESS_OPENINGS):
        return "harness"
    return "agent" if event.get("sender") else "user"


def _rejection(event: Record) -> Iterator[Event]:
    reason, call_id = event["rejection_reason"], event["tool_call_id"]
    if event.get("rejection_source", "user") == "user" and reason != _NO_REASON:
        yield Event("result", "Action rejected.", call_id)
        yield Event("user", reason)
    else:
        yield Event("result", f"Action rejected: {reason}", call_id)


def _acp_output(call: Record, notes: Counter[str]) -> Any:
    if "raw_output" in call:
        return call["raw_output"]
    blocks = [b["content"] if has_keys(b, "content") else b for b in call.get("content") or []]
    return "\n".join(read_content(block, notes, is_result=True)[0] for block in blocks)
