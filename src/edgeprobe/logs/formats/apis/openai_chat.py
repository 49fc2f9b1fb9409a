"""OpenAI Chat Completions messages, bare or wrapped by a framework."""

from typing import Any, get_args

from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.trajectory import Author
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'assistant messages with "tool_calls" or "function_call", or <tool_call> tags'

# Other APIs' ways to hold calls and text. To pass over them would give a wrong graph.
_FOREIGN_KEYS = ("toolCalls", "toolInvocations", "function_calls", "parts")
_AUTHORS = get_args(Author)


def fit(record: Any) -> Fit:
    messages = [item for item in items_in(record) if "role" in item]
    if any(_has_calls(message) for message in messages):
        return Fit.MESSAGES
    # Messages of another shape are another format's, and are best called unknown.
    is_plain = any(m.keys() & {"content", "refusal"} or len(m) == 1 for m in messages)
    is_plain &= not any(m.get(key) for m in messages for key in _FOREIGN_KEYS)
    is_bare = has_keys(record, "messages") and not (
        isinstance(record["messages"], list)
        and any(isinstance(m, dict) and m for m in record["messages"])
    )
    return Fit.PLAIN if is_plain or is_bare or record == [] else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, add_message)


def _has_calls(message: dict[str, Any]) -> bool:
    calls = message.get("tool_calls")
    is_langchain = isinstance(calls, list) and any(has_keys(call, "args") for call in calls)
    return bool(calls or message.get("function_call")) and not is_langchain


def add_message(transcript: Transcript, message: dict[str, Any]) -> None:
    role = message["role"]
    for key in _FOREIGN_KEYS:
        if message.get(key):
            raise ValueError(f'"{key}" is not part of the OpenAI chat format')
    if message.get("is_demo"):
        transcript.notes["messages of SWE-agent's demonstrations (left out)"] += 1
        return
    calls = message.get("tool_calls") or list(filter(None, [message.get("function_call")]))
    if not isinstance(calls, list):
        raise ValueError('"tool_calls" must be a list')
    if calls and role != "assistant":
        raise ValueError(f"a {role} message makes tool calls, which only the assistant can")
    if role in ("tool", "function", "ipython"):
        # SWE-agent keeps the id in a list.
        call_id = message.get("tool_call_id", (message.get("tool_call_ids") or [None])[0])
        transcript.answer(message.get("content"), call_id, message.get("name"))
        return
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    content = message.get("refusal") or message.get("content")
    author = None if role == "assistant" else message.get("author")
    if author is not None and author not in _AUTHORS:
        # Other programs keep a person's name there.
        transcript.notes[f'"author" fields that are none of {", ".join(_AUTHORS)} (ignored)'] += 1
        author = None
    transcript.say(role, content, reasoning or message.get("thinking"), author)
    for call in calls:
        add_call(transcript, call)


def add_call(transcript: Transcript, call: Any) -> None:
    if not isinstance(call, dict):
        raise ValueError("a tool call has no function name")
    if custom := call.get("custom"):
        transcript.call(custom["name"], custom["input"], call.get("id"))
        return
    body = call.get("function") or call
    if isinstance(body, str):  # As in Inspect's messages.
        body = {**call, "name": body}
    if "arguments" not in body and (other := {"args", "input", "parameters"} & set(body)):
        raise ValueError(f'a tool call has "{min(other)}" where "arguments" belongs')
    transcript.call(body.get("name"), body.get("arguments"), call.get("id"))
