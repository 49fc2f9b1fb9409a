"""τ-bench result files: native tool calls, and the ReAct and act strategies."""

import json
import re
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.formats.apis.openai_chat import add_message
from edgeprobe.logs.protocol import Fit, LogFile, as_meta, has_keys, layout_if
from edgeprobe.logs.source_schemas import fetched_schemas
from edgeprobe.logs.tools import tool_schemas
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = '"tool_calls" in "traj", or an "Action:" that "API output: " answers'

_OUTPUT, _TOOLS = "API output: ", "\n#Available tools\n"


def fit(record: Any) -> Fit:
    return layout_if(has_keys(record, "traj", "task_id"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    traj = record["traj"]
    messages, tools = _as_native(traj) if _is_react(traj) else (traj, [])
    trial, info = record.get("trial", 0), record.get("info")
    task = info["task"] if has_keys(info, "task") else None
    return {
        "id": f"{record['task_id']}:{trial}",
        "task_id": record["task_id"],
        "reward": record.get("reward"),
        "messages": Transcript(file.notes).add_all(messages, add_message).messages(),
        "tools": tool_schemas(tools) or fetched_schemas(file, "tau-bench", _domain(traj)),
        "meta": as_meta(
            trial=trial, user_id=task["user_id"] if has_keys(task, "user_id") else None
        ),
    }


def _domain(messages: list[Any]) -> str:
    """A file does not name its domain, but the title of the agent's policy does."""
    policy = _text(messages[0], "system") if messages else ""
    title = re.match(r"# (\w+) agent policy", policy.lower())
    return title[1] if title else ""


def _text(message: Any, role: str) -> str:
    is_text = has_keys(message, "role", "content") and isinstance(message["content"], str)
    return message["content"] if is_text and message["role"] == role else ""


def _is_react(messages: Any) -> bool:
    if not isinstance(messages, list):
        return False
    return not any(has_keys(m, "tool_calls") and m["tool_calls"] for m in messages) and any(
        _text(m, "user").startswith(_OUTPUT) or _TOOLS in _text(m, "system") for m in messages
    )


def _as_native(messages: list[Any]) -> tuple[list[Any], Any]:
    """Turn answered ReAct actions into calls. The harness passed all others to the user."""
    native, tools = list(messages), []
    for number, message in enumerate(messages):
        with at(f"message {number + 1}"):
            policy, listed, rest = _text(message, "system").partition(_TOOLS)
            if listed:
                tools = json.JSONDecoder().raw_decode(rest.lstrip())[0]
                native[number] = {"role": "system", "content": policy}
            elif (output := _text(message, "user")).startswith(_OUTPUT):
                native[number] = {"role": "tool", "content": output.removeprefix(_OUTPUT)}
                native[number - 1] = _with_call(messages[number - 1] if number else None)
    return native, tools


def _with_call(message: Any) -> dict[str, Any]:
    text = _text(message, "assistant")
    stop = len(text)
    # The last "Action:" counts, unless it lies within the action's own arguments.
    while stop >= 0:
        stop = text.rfind("Action:", 0, stop)
        start = text.find("{", text.rfind("</think>") + 1 if stop < 0 else stop)
        try:
            action = json.JSONDecoder().raw_decode(text, max(start, 0))[0]
        except ValueError:
            continue
        if has_keys(action, "name", "arguments"):
            thought = text[: start if stop < 0 else stop].rstrip()
            return {**message, "content": thought, "tool_calls": [action]}
    raise ValueError(f'"{_OUTPUT}" follows no action with a "name" and "arguments"')
