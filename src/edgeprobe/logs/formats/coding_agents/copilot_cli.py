"""GitHub Copilot CLI's sessions: one event a line, its subagents' among them."""

import re
from collections import Counter
from typing import Any, NamedTuple

from edgeprobe.logs.content import (
    ABANDONED_NOTE,
    BOOKKEEPING_NOTE,
    FAILED_COMPACTION_NOTE,
    MEDIA_NOTE,
    count_unknown,
    unknown_call,
)
from edgeprobe.logs.events import listed
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.lineage import session_fields
from edgeprobe.logs.protocol import Fit, LogFile, Placed, has_keys, layout_if
from edgeprobe.logs.sessions import Entry, answer_all, one_session_each, say_tagged
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'events of type "assistant.message" with "toolRequests"'

_TAGS: dict[str, Author] = dict.fromkeys(("tagged_files", "attachments", "attachment"), "content")
_BOOKKEEPING = (
    "abort", "assistant.turn_start", "assistant.turn_end", "hook.start", "hook.end",
    "permission.requested", "session.start", "session.resume", "session.shutdown", "session.info",
    "session.warning", "session.error", "session.model_change", "session.mode_changed",
    "session.plan_changed", "session.context_changed", "session.task_complete",
    "session.usage_checkpoint", "session.workspace_file_changed", "subagent.started",
    "subagent.completed", "subagent.failed", "subagent.selected", "subagent.deselected",
)  # fmt: skip
# Events that are passed over where another event holds the same text.
_REPEATED = ("assistant.reasoning", "system.message", "skill.invoked")


class _Thread(NamedTuple):
    session: Any
    # For a subagent: the id of the call that started it, and that call's prompt.
    agent: Any
    prompt: Any
    events: list[Entry]


def is_event(entry: Entry) -> bool:
    kinds = ("session.start", "user.message", "assistant.message")
    return entry.get("type") in kinds and isinstance(entry.get("data"), dict)


def fit(record: Any) -> Fit:
    return layout_if(listed(record, is_event))


def split(records: Placed, file: LogFile) -> Placed:
    """Give each subagent a trajectory of its own."""
    placed: Placed = []
    for place, events in one_session_each(records, lambda e: e.get("type") == "session.start"):
        events = [{**event, "data": event.get("data") or {}} for event in events]
        session = next(filter(None, (event["data"].get("sessionId") for event in events)), None)
        by_agent: dict[Any, list[Entry]] = {None: []}
        call_of_agent, prompts = {}, {}
        for event in _without_rewound(events, file.notes):
            data, agent = event["data"], event.get("agentId")
            for call in data.get("toolRequests") or []:
                prompts[call.get("toolCallId")] = _prompt_of(call)
            if event.get("type") == "subagent.started":
                call_of_agent[agent] = data["toolCallId"]
            owner = data.get("parentToolCallId") or (agent and call_of_agent.get(agent, agent))
            by_agent.setdefault(None if event.get("type") in _BOOKKEEPING else owner, []).append(
                event
            )
        for agent, own in by_agent.items():
            thread = _Thread(session, agent, agent and prompts.get(agent), own)
            placed.append((place if agent is None else f"subagent {agent}", thread))
    return placed


def read(thread: _Thread, file: LogFile) -> dict[str, Any]:
    transcript = Transcript(file.notes)
    if thread.prompt and not any(event.get("type") == "user.message" for event in thread.events):
        transcript.say("user", thread.prompt, author="agent")
    reader = _Reader(thread)
    transcript.add_all(thread.events, reader.add, "event")
    reader.add_feedback(transcript)
    return {
        **session_fields(thread.agent or thread.session, thread.session if thread.agent else None),
        "messages": transcript.messages(),
    }


def _prompt_of(call: Entry) -> Any:
    given = call.get("arguments")
    given = parse_embedded(given) if isinstance(given, str) else given
    return given["prompt"] if has_keys(given, "prompt") else None


def _without_rewound(events: list[Entry], notes: Counter[str]) -> list[Entry]:
    kept: list[Entry] = []
    for event in events:
        if event.get("type") != "session.snapshot_rewind":
            kept.append(event)
            continue
        ids = [earlier.get("id") for earlier in kept]
        target = event["data"]["upToEventId"]
        cut = ids.index(target) if target in ids else len(kept)
        notes[ABANDONED_NOTE] += len(kept) - cut
        notes[BOOKKEEPING_NOTE] += 1
        del kept[cut:]
    return kept


class _Reader:
    def __init__(self, thread: _Thread) -> None:
        self._prompter: Author = "agent" if thread.agent else "user"
        # A skill's text and the model's reasoning may each be logged twice.
        self._sources = {str(event["data"].get("source")) for event in thread.events}
        self._thoughts = {str(event["data"].get("reasoningText")) for event in thread.events}
        self._called: set[Any] = set()
        self._users_commands: dict[Any, str] = {}
        self._feedback: list[str] = []
        self._reasoning: Any = None
        # The latest system prompt and its place.
        self._system: dict[str, int] = {}
        # A compaction runs in the background, and keeps what is said meanwhile.
        self._compacting_since: int | None = None

    def add(self, transcript: Transcript, event: Entry) -> None:
        kind, data, notes = event["type"], event["data"], transcript.notes
        if kind == "user.message":
            self._add_prompt(transcript, data)
        elif kind == "assistant.message":
            self._add_reply(transcript, data)
        elif kind == "assistant.reasoning" and data["content"] not in self._thoughts:
            self._reasoning = data["content"]
        elif kind == "tool.user_requested":
            command = data.get("arguments") or {}
            self._users_commands[data["toolCallId"]] = command.get("command", data["toolName"])
        elif kind == "tool.execution_start":
            if data["toolCallId"] not in self._called | self._users_commands.keys():
                transcript.call(data["toolName"], data.get("arguments"), data["toolCallId"])
        elif kind == "tool.execution_complete":
            self._add_result(transcript, data)
        elif kind == "permission.completed":
            self._feedback.append((data.get("result") or {}).get("feedback") or "")
        elif kind == "system.message" and data["content"] not in self._system:
            self._system = {data["content"]: transcript.position()}
            transcript.say("system", data["content"])
        elif kind == "system.notification":
            about = str((data.get("kind") or {}).get("type"))
            is_agents = about.startswith(("agent_", "new_inbox_message"))
            transcript.say("user", data["content"], author="agent" if is_agents else "harness")
        elif kind == "skill.invoked" and f"skill-{data.get('name')}" not in self._sources:
            transcript.say("user", data["content"], author="harness")
        elif kind == "session.compaction_start":
            self._compacting_since = transcript.position()
        elif kind == "session.compaction_complete":
            self._add_summary(transcript, data)
        elif kind == "session.context_cleared":
            transcript.restart(data.get("initialMessage"), self._system.values())
        elif kind == "session.truncation":
            notes["truncations that do not say which messages went (all are kept)"] += 1
        elif kind in _BOOKKEEPING or kind in _REPEATED or event.get("ephemeral"):
            notes[BOOKKEEPING_NOTE] += 1
        else:
            # Most of its events' names look like tools', so only their fields can tell a call.
            if "toolRequests" in data or has_keys(data, "toolCallId", "result"):
                raise unknown_call("event", kind)
            count_unknown("event", kind, notes)

    def add_feedback(self, transcript: Transcript) -> None:
        """Add the reasons that the user gave for refusing calls, once those have their results."""
        answer_all(transcript, [], self._feedback)
        self._feedback = []

    def _add_prompt(self, transcript: Transcript, data: Entry) -> None:
        self.add_feedback(transcript)
        source, author = str(data.get("source") or "user"), self._prompter
        if source.startswith("agent"):
            author = "agent"
        elif source != "user" or data.get("isAutopilotContinuation"):
            author = "harness"
        typed, sent = data["content"].strip(), data.get("transformedContent") or ""
        # What the model was sent holds the typed lines among the harness's own.
        within = re.search(rf"^[ \t]*{re.escape(typed)}[ \t]*$", sent, re.MULTILINE)
        before, after = (sent[: within.start()], sent[within.end() :]) if within else ("", sent)
        say_tagged(transcript, before.strip(), _TAGS, "harness")
        transcript.say("user", typed, author=author)
        say_tagged(transcript, after.strip(), _TAGS, "harness")
        for attachment in data.get("attachments") or []:
            if not (text := attachment.get("text")):
                transcript.notes[MEDIA_NOTE] += 1
            elif text not in sent:
                transcript.say("user", text, author="content")

    def _add_reply(self, transcript: Transcript, data: Entry) -> None:
        self.add_feedback(transcript)
        thought, self._reasoning = data.get("reasoningText") or self._reasoning, None
        if not data.get("chunkIndex"):
            transcript.say("assistant", "")
        if thought:
            transcript.write("assistant", [{"type": "reasoning", "reasoning": thought}])
        transcript.write("assistant", data.get("content"))
        for call in data.get("toolRequests") or []:
            transcript.call(call["name"], call.get("arguments"), call.get("toolCallId"))
            self._called.add(call.get("toolCallId"))

    def _add_result(self, transcript: Transcript, data: Entry) -> None:
        output = data.get("result") or data.get("error")
        if isinstance(output, dict):
            transcript.notes[MEDIA_NOTE] += len(output.get("binaryResultsForLlm") or [])
            keys = ("content", "text_result_for_llm", "message")
            output = next((output[key] for key in keys if key in output), output)
        if data.get("isUserRequested") or data["toolCallId"] in self._users_commands:
            command = self._users_commands.get(data["toolCallId"], "")
            transcript.say("user", f"$ {command}\n{output or ''}", author="content")
        elif output is not None:  # VS Code's copy of these events has no outputs.
            transcript.answer(output, data["toolCallId"])

    def _add_summary(self, transcript: Transcript, data: Entry) -> None:
        since, self._compacting_since = self._compacting_since, None
        if data.get("success") is False:
            transcript.notes[FAILED_COMPACTION_NOTE] += 1
            return
        system = list(self._system.values())
        meanwhile = () if since is None else range(since, transcript.position())
        kept = [place for place in meanwhile if place not in system]
        transcript.restart(data.get("summaryContent"), system, kept)
