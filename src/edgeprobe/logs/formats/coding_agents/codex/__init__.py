"""Codex CLI's rollout files, which hold items of the Responses API, and its `exec --json`."""

import re
from typing import Any

from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.apis.openai_responses import with_additional_tools
from edgeprobe.logs.formats.coding_agents.codex import exec_events
from edgeprobe.logs.formats.coding_agents.codex.conversation import Conversation
from edgeprobe.logs.formats.coding_agents.codex.items import live_items, session_of, with_bases
from edgeprobe.logs.protocol import Fit, LogFile, Placed, as_meta, has_keys, layout_if

LOOKS_FOR = '"response_item" records with a "function_call", or "command_execution" items'


def is_event(entry: dict[str, Any]) -> bool:
    # Its first versions wrote bare items among such markers.
    is_wrapped = entry.get("type") in ("session_meta", "response_item") and "payload" in entry
    return is_wrapped or entry.get("record_type") == "state" or exec_events.is_event(entry)


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    """Give each thread a trajectory of its own, where several runs wrote to one file."""
    by_thread: Placed = []
    for place, entries in records:
        threads = exec_events.by_thread(entries)
        for name, own in threads.items():
            by_thread.append((f"thread {name}" if len(threads) > 1 else place, own))
    return by_thread


def read(record: Any, file: LogFile) -> dict[str, Any]:
    if listed(record, exec_events.is_event):
        return exec_events.read(record, file.notes)
    session = session_of(record)
    files = with_bases(record, file)
    items = live_items(files, file.notes)
    # The oldest file may itself be a fork, or a subagent's.
    oldest = session_of(files[0])
    first_thread = _parent(oldest) or _forked_from(oldest) or oldest.get("id")
    forked_from = _forked_from(session)
    instructions = session.get("base_instructions")
    system = instructions["text"] if has_keys(instructions, "text") else None
    return {
        "id": _rollout_id(session, file.path.name),
        "task_id": first_thread,
        "messages": Conversation(system, file.notes).read(items),
        "tools": with_additional_tools((), (item.fields for item in items)),
        "meta": as_meta(
            parent=_parent(session),
            forked_from=forked_from if forked_from != session.get("id") else None,
        ),
    }


def _rollout_id(session: dict[str, Any], file_name: str) -> Any:
    """Return the thread's id. A rewound thread goes on in a file whose name adds a second id."""
    thread = session.get("id")
    both = re.search(rf"{re.escape(str(thread))}_[\w-]+", file_name)
    return both[0] if both and session.get("history_base") else thread


def _forked_from(session: dict[str, Any]) -> Any:
    return session.get("forked_from_id") or (session.get("history_base") or {}).get("thread_id")


def _parent(session: dict[str, Any]) -> Any:
    source = session.get("source")
    spawn = source["subagent"] if has_keys(source, "subagent") else None
    spawned = spawn["thread_spawn"] if has_keys(spawn, "thread_spawn") else session
    return spawned.get("parent_thread_id")
