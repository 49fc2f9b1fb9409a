"""Claude Code's sessions: a tree of messages among bookkeeping records, or its stream-json."""

import json
from collections import Counter
from typing import Any

from edgeprobe.logs.content import ABANDONED_NOTE, BOOKKEEPING_NOTE, count_unknown, unknown_call
from edgeprobe.logs.events import listed
from edgeprobe.logs.formats.coding_agents.claude_code.attachments import reached_model
from edgeprobe.logs.formats.coding_agents.claude_code.branch import Entry, is_message, last_branch
from edgeprobe.logs.formats.coding_agents.claude_code.conversation import Conversation
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys, layout_if

LOOKS_FOR = 'assistant records with "tool_use" blocks'

_BOOKKEEPING = (
    # In session files.
    "assistant", "attachment", "system", "summary", "progress", "queue-operation", "last-prompt",
    "file-history-snapshot", "file-history-delta", "attribution-snapshot", "mode", "tag", "pr-link",
    "permission-mode", "ai-title", "custom-title", "agent-name", "agent-color", "agent-setting",
    "bridge-session", "worktree-state",
    # In stream-json.
    "result", "stream_event", "tool_progress", "tool_use_summary", "auth_status", "keep_alive",
    "rate_limit_event", "prompt_suggestion", "active_goal", "control_request", "control_response",
    "control_cancel_request",
)  # fmt: skip


def is_event(entry: Entry) -> bool:
    has_session = "sessionId" in entry or "parentUuid" in entry or "session_id" in entry
    # Qwen Code's records have the same outer fields, around Gemini's "parts".
    return has_session and is_message(entry) and "parts" not in entry["message"]


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    """Give each subagent a trajectory of its own."""
    by_agent: Placed = []
    for place, entries in records:
        threads: dict[Any, list[Entry]] = {}
        thread_of: dict[Any, Any] = {}
        for entry in entries:
            agent = entry.get("parent_tool_use_id")
            if entry.get("isSidechain"):
                agent = (
                    entry.get("agentId")
                    or thread_of.get(entry.get("parentUuid"))
                    or entry.get("uuid")
                )
            thread_of[entry.get("uuid")] = agent
            threads.setdefault(agent, []).append(entry)
        for agent, own in threads.items():
            if any(map(is_event, own)):
                by_agent.append((place if agent is None else f"subagent {agent}", (agent, own)))
            else:
                file.notes[BOOKKEEPING_NOTE] += len(own)
    return by_agent


def read(record: tuple[Any, list[Entry]], file: LogFile) -> dict[str, Any]:
    agent, entries = record
    shown = [entry for entry in entries if _is_shown(entry)]
    for entry in entries:
        if not _is_shown(entry):
            _skip(entry, file.notes)
    kept = [entry for entry in last_branch(entries) if _is_shown(entry)]
    file.notes[ABANDONED_NOTE] += len(shown) - len(kept)
    sessions = [e.get("sessionId") or e.get("session_id") for e in entries if is_event(e)]
    session = sessions[-1]
    # A fork names its parent in each record that it copied. A resumed session keeps the old id.
    forks = (e["forkedFrom"] for e in entries if has_keys(e.get("forkedFrom"), "sessionId"))
    first_session = next((fork["sessionId"] for fork in forks), sessions[0] or session)
    conversation = Conversation(entries, "agent" if agent else "user", file.notes)
    return {
        **session_fields(agent or session, session if agent else None, first_session),
        "messages": conversation.read(kept),
    }


def _is_shown(entry: Entry) -> bool:
    """Say whether a record adds to the model's context, or starts it afresh."""
    if entry.get("type") == "attachment":
        return reached_model(entry)
    if entry.get("type") == "system":
        return entry.get("subtype") in ("local_command", "compact_boundary")
    if is_message(entry):
        return not entry.get("isApiErrorMessage")
    return entry.get("type") == "conversation_reset"


def _skip(entry: Entry, notes: Counter[str]) -> None:
    kind = entry.get("type")
    if not is_message(entry) and "tool_use" in json.dumps(entry.get("message")):
        raise unknown_call("record", kind)
    if kind in _BOOKKEEPING:
        notes[BOOKKEEPING_NOTE] += 1
    else:
        count_unknown("record", kind, notes)
