"""The Agent Trajectory Interchange Format, version 1."""

from collections.abc import Iterator
from typing import Any

from edgeprobe.errors import UnsupportedRecord
from edgeprobe.logs.content import read_content
from edgeprobe.logs.protocol import Fit, LogFile, Placed, as_meta, has_keys, layout_if
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'steps with "tool_calls"; commands in a step\'s text are not read as calls'
_PARTLY_FORGOTTEN = "changes to the context that do not say what was kept (all is kept)"


def fit(record: Any) -> Fit:
    return layout_if(
        has_keys(record, "schema_version") and str(record["schema_version"]).startswith("ATIF")
    )


def split(records: Placed, file: LogFile) -> Placed:
    return [part for place, record in records for part in _with_subagents(place, record, None)]


def _with_subagents(place: str, record: Any, session: Any) -> Iterator[tuple[str, Any]]:
    """Yield a record and its subagents, each a trajectory of the parent's task."""
    session = session or record.get("session_id") or record.get("trajectory_id")
    yield place, {**record, "session_id": session}
    for number, child in enumerate(record.get("subagent_trajectories") or [], 1):
        child = {**child, "parent": _link(record, child, session)}
        yield from _with_subagents(f"{place}, subagent {number}", child, session)


def _link(record: Any, child: Any, session: Any) -> dict[str, Any]:
    """Name a subagent's parent, and the call whose result refers to it."""
    link = {"parent": record.get("trajectory_id") or session}
    own, calls = child.get("trajectory_id") or child.get("session_id"), 0
    for step in record["steps"]:
        ids = [call.get("tool_call_id") for call in step.get("tool_calls") or []]
        for result in (step.get("observation") or {}).get("results") or []:
            refs = result.get("subagent_trajectory_ref") or []
            if result.get("source_call_id") in ids and any(own in ref.values() for ref in refs):
                link["parent_call"] = calls + ids.index(result["source_call_id"])
        calls += len(ids)
    return link


def read(record: Any, file: LogFile) -> dict[str, Any]:
    version = record.get("schema_version", "ATIF-v1.0")
    if not version.startswith("ATIF-v1."):
        raise UnsupportedRecord(f"{version!r} is not ATIF version 1. Upgrade edgeprobe")
    agent = record.get("agent") or {}
    add = _Steps("agent" if "parent" in record else "user").add_step
    return {
        "id": record.get("trajectory_id") or record["session_id"],
        "task_id": record["session_id"],
        "messages": Transcript(file.notes).add_all(record["steps"], add, "step").messages(),
        "tools": tool_schemas(agent.get("tool_definitions")),
        "meta": as_meta(
            agent=agent.get("name"), model=agent.get("model_name"), **record.get("parent", {})
        ),
    }


class _Steps:
    """Reads the steps in turn. `prompter` is whoever gives this agent its prompts."""

    def __init__(self, prompter: Author) -> None:
        self._prompter = prompter
        self._is_summary_due = False

    def add_step(self, transcript: Transcript, step: dict[str, Any]) -> None:
        role = "assistant" if step["source"] == "agent" else step["source"]
        extra = step.get("extra") or {}
        results = (step.get("observation") or {}).get("results") or []
        is_summary, self._is_summary_due = self._is_summary_due, False
        if (change := extra.get("context_management")) is not None:
            if change.get("boundary", "replace") == "replace" and not step.get("tool_calls"):
                texts = [read_content(r.get("content"), transcript.notes)[0] for r in results]
                summary = "\n".join(filter(None, texts))
                transcript.restart(summary or step.get("message"))
                # Where the step holds no summary, the next one does, as if the user had written it.
                self._is_summary_due = not summary and role == "system"
                return
            transcript.notes[_PARTLY_FORGOTTEN] += 1
        author: Author | None = None
        if role == "user":
            prompter = "agent" if extra.get("is_sidechain") else self._prompter
            author = "harness" if is_summary else prompter
        transcript.say(role, step.get("message"), step.get("reasoning_content"), author)
        _add_calls(transcript, step, results)


def _add_calls(transcript: Transcript, step: dict[str, Any], results: list[Any]) -> None:
    calls = step.get("tool_calls") or []
    for call in calls:
        transcript.call(call["function_name"], call["arguments"], call.get("tool_call_id"))
    for result in results:
        content, call_id = result.get("content"), result.get("source_call_id")
        if call_id or len(results) == len(calls):
            transcript.answer(content, call_id)
        elif calls:
            transcript.answer_no_call(content)
        elif content:
            author: Author = "harness" if step["source"] == "system" else "content"
            transcript.say("user", content, author=author)
