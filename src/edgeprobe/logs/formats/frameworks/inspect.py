"""Inspect logs. An .eval file arrives here as the same object that a .json one holds."""

import re
from collections import Counter
from typing import Any

from edgeprobe.logs.content import read_content
from edgeprobe.logs.formats.apis.openai_chat import add_call
from edgeprobe.logs.json_text import without_nulls
from edgeprobe.logs.protocol import Fit, LogFile, Placed, as_meta, has_keys, layout_if
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = '"tool_calls" in each sample\'s messages'

_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# Inspect's agents write these in the user's role, and mark them in no other way.
_HARNESS_WORDS = re.compile(
    r"Please proceed to the next step using your best judgement\."
    r"|Your submission was incorrect\. Please proceed"
    r"|Context compaction approaching\."
    r"|The \S+ (?:agent has completed its work\.|exceeded its \w+ limit of)"
)


def fit(record: Any) -> Fit:
    is_log = has_keys(record, "eval") and has_keys(record["eval"], "task")
    return layout_if(is_log or has_keys(record, "epoch", "messages", "target", "input"))


def split(records: Placed, file: LogFile) -> Placed:
    samples: Placed = []
    for place, record in records:
        if "eval" in record:
            numbered = enumerate(record.get("samples") or [], 1)
            samples += [(f"sample {n}", (sample, record["eval"])) for n, sample in numbered]
        else:
            samples.append((place, (record, {})))
    return samples


def read(record: tuple[Any, Any], file: LogFile) -> dict[str, Any]:
    sample, evaluation = record
    attachments = sample.get("attachments") or {}
    messages = _resolved(sample["messages"], attachments)
    offered = (e.get("tools") for e in sample.get("events") or [] if e["event"] == "model")
    tools = {tool["name"]: tool for tools in offered for tool in tools or []}
    task = "/".join(
        str(part) for part in (evaluation.get("task"), sample["id"]) if part is not None
    )
    metadata = (sample.get("metadata") or {}).items()
    return {
        "id": f"{task}:{sample.get('epoch', 1)}",
        "task_id": task,
        "reward": _reward(sample.get("scores") or {}),
        "messages": Transcript(file.notes).add_all(messages, _Sample().add_message).messages(),
        "tools": tool_schemas(_resolved(without_nulls(list(tools.values())), attachments)),
        "meta": as_meta(model=evaluation.get("model"))
        | {key: str(value) for key, value in metadata if isinstance(value, str | int | float)},
    }


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    """Replace references to attachments with their text."""
    if isinstance(value, dict):
        return {key: _resolved(child, attachments) for key, child in value.items()}
    if isinstance(value, list):
        return [_resolved(child, attachments) for child in value]
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return attachments[value.partition("://")[2]]
    return value


def _reward(scores: dict[str, Any]) -> float | None:
    """Return the first scorer's value, if it is a number or a grade."""
    value = next((score["value"] for score in scores.values()), None)
    if isinstance(value, int | float):
        return float(value) if value == value else None  # An unscored sample has NaN.
    return _GRADES.get(value.lower()) if isinstance(value, str) else None


class _Sample:
    """Reads a sample's messages in turn, and tells who wrote those in the user's role."""

    def __init__(self) -> None:
        # The places of the system prompt and the task, which a compaction keeps.
        self._task: list[int] = []
        self._has_replied = False
        # Whether an agent that was handed the task is telling what it did.
        self._is_handed_off = False

    def add_message(self, transcript: Transcript, message: dict[str, Any]) -> None:
        role, start = message["role"], transcript.position()
        if role == "user" and (message.get("metadata") or {}).get("summary"):
            transcript.restart(message["content"], self._task)
            return
        if role == "user":
            transcript.say(role, message["content"], author=self._author(message))
        else:
            _add_message(transcript, message)
        if role == "tool":
            self._is_handed_off |= str(message.get("function")).startswith("transfer_to_")
        elif message.get("tool_calls"):
            self._is_handed_off = False
        self._has_replied |= role == "assistant"
        if role == "system" or message.get("source") == "input" or not self._has_replied:
            self._task += range(start, transcript.position())

    def _author(self, message: dict[str, Any]) -> Author:
        if message.get("source") in ("input", "operator"):
            return "user"
        if _HARNESS_WORDS.match(read_content(message["content"], Counter())[0].strip()):
            self._is_handed_off = False
            return "harness"
        # A tool's media come in a user's message, and so do the outputs of the other agent's tools.
        return "content" if message.get("tool_call_id") or self._is_handed_off else "user"


def _add_message(transcript: Transcript, message: dict[str, Any]) -> None:
    role, content = message["role"], message["content"]
    if role == "tool":
        content = f"Error: {message['error']['message']}" if message.get("error") else content
        transcript.answer(content, message.get("tool_call_id"), message.get("function"))
    elif role == "assistant" and isinstance(content, list):
        transcript.say(role, "")
        for block in content:
            if block["type"] == "tool_use":  # A tool that the provider ran.
                transcript.call(block["name"], block["arguments"], block["id"])
                transcript.answer(block.get("error") or block["result"], block["id"])
            elif block["type"] == "data":
                transcript.notes["blocks of a provider's own data (left out)"] += 1
            else:
                transcript.write(role, [block])
    else:
        transcript.say(role, content)
    for call in message.get("tool_calls") or []:
        add_call(transcript, call)
