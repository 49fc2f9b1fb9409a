"""What `codex exec --json` prints: each item as it starts and as it completes, but no prompt."""

from collections import Counter
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import BOOKKEEPING_NOTE, count_unknown, skip_unknown
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.transcript import Transcript

Entry = dict[str, Any]
NO_PROMPT_NOTE = "runs of `codex exec --json`, which logs no prompt (its rollout file does)"

_ITEM_EVENTS = ("item.started", "item.updated", "item.completed")
_BOOKKEEPING = ("thread.started", "turn.started", "turn.completed", "turn.failed", "error")
# For each kind of call, the fields that hold its arguments.
_ARGUMENTS = {
    "command_execution": ("command",),
    "file_change": ("changes",),
    "web_search": ("query", "action"),
    "collab_tool_call": ("prompt", "receiver_thread_ids"),
    "mcp_tool_call": (),
}


def is_event(entry: Entry) -> bool:
    kind = entry.get("type")
    return (kind == "thread.started" and "thread_id" in entry) or (
        kind in _ITEM_EVENTS and has_keys(entry.get("item"), "id", "type")
    )


def by_thread(entries: list[Entry]) -> dict[Any, list[Entry]]:
    names = [entry["thread_id"] for entry in entries if entry.get("type") == "thread.started"]
    threads: dict[Any, list[Entry]] = {}
    thread = names[0] if names else None
    for entry in entries:
        thread = entry["thread_id"] if entry.get("type") == "thread.started" else thread
        threads.setdefault(thread, []).append(entry)
    return threads


def read(entries: list[Entry], notes: Counter[str]) -> dict[str, Any]:
    notes[NO_PROMPT_NOTE] += 1
    transcript = Transcript(notes)
    # Each run numbers its items from 0, also when it resumes a thread.
    run, events = 0, []
    for number, entry in enumerate(entries, 1):
        kind = entry.get("type")
        run += kind == "thread.started"
        if kind in _ITEM_EVENTS:
            with at(f"record {number}"):
                events.append((number, f"{run} {entry['item']['id']}", entry))
        elif kind in _BOOKKEEPING:
            notes[BOOKKEEPING_NOTE] += 1
        else:
            count_unknown("record", kind, notes)
    # A search's query is known only when it completes.
    latest = {item_id: entry["item"] for _, item_id, entry in events}
    started = set()
    for number, item_id, entry in events:
        with at(f"record {number}"):
            item, is_complete = entry["item"], entry["type"] == "item.completed"
            if item["type"] in _ARGUMENTS:
                if item_id not in started:
                    _add_call(transcript, latest[item_id], item_id)
                if is_complete:
                    transcript.answer(_output(item), item_id)
            elif item["type"] == "todo_list":
                # It completes with the turn, long after the agent wrote it.
                if not is_complete or item_id not in started:
                    transcript.write("assistant", [todo["text"] for todo in item["items"]])
            elif item_id not in started:
                _add_text(transcript, latest[item_id])
            started.add(item_id)
    thread = next((entry["thread_id"] for entry in entries if "thread_id" in entry), None)
    return {"id": thread, "task_id": thread, "messages": transcript.messages()}


def _add_call(transcript: Transcript, item: Entry, item_id: str) -> None:
    kind = item["type"]
    arguments = {key: item[key] for key in _ARGUMENTS[kind] if item.get(key) is not None}
    if item.get("tool") == "spawn_agent":  # The new thread's id is its output.
        arguments.pop("receiver_thread_ids", None)
    transcript.call(item.get("tool") or kind, item.get("arguments", arguments), item_id)


def _output(item: Entry) -> Any:
    if error := item.get("error"):
        return error["message"]
    if result := item.get("result"):
        return result.get("content") or result.get("structured_content")
    if item["type"] == "collab_tool_call":
        threads = item.get("receiver_thread_ids") or []
        states = dict.fromkeys(threads) | (item.get("agents_states") or {})
        return [{"thread_id": thread, **(state or {})} for thread, state in states.items()]
    return item.get("aggregated_output", item.get("results") or item.get("status"))


def _add_text(transcript: Transcript, item: Entry) -> None:
    kind = item["type"]
    if kind in ("agent_message", "plan"):
        transcript.write("assistant", item["text"])
    elif kind == "reasoning":
        transcript.write("assistant", [{"type": kind, kind: item["text"]}])
    elif kind == "error":
        transcript.notes[BOOKKEEPING_NOTE] += 1
    else:
        skip_unknown("item", kind, item, transcript.notes)
