"""LangChain and LangGraph messages, as Python and JavaScript serialise them."""

from typing import Any

from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.formats.apis.openai_chat import add_call
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'AI messages with "tool_calls"'

_ROLES = {"human": "user", "ai": "assistant", "function": "tool"}
# A provider's own copy of a call, which the message's "tool_calls" repeats.
_CALL_BLOCKS = (
    "tool_use",
    "tool_call",
    "function_call",
    "functionCall",
    "invalid_tool_call",
    "tool_call_chunk",
)
# The calls and results of tools that the provider runs.
_SERVER_BLOCKS = ("server_tool_call", "server_tool_result")
_SUMMARY = "Here is a summary of the conversation to date:"


def fit(record: Any) -> Fit:
    return Fit.MESSAGES if any(map(_is_ours, items_in(record))) else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, _add_message)


def _is_ours(item: dict[str, Any]) -> bool:
    calls = item.get("tool_calls")
    if isinstance(calls, list) and any(has_keys(call, "args") for call in calls):
        return True
    # Other formats have a "system" type too, and a live conversation may so far hold nothing else.
    if item.get("type") == "system" and "additional_kwargs" in item:
        return True
    return "lc_kwargs" in item or item.get("type") in ("human", "ai", "constructor")


def _unwrap(item: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the message's role and its fields."""
    if item.get("type") == "constructor":
        kind, fields = item["id"][-1], item["kwargs"]
    elif "lc_kwargs" in item:
        fields = {**item["lc_kwargs"], **item}
        kind = fields.get("type") or _kind_by_fields(fields)
    else:
        kind = item.get("type") or item["role"]
        fields = item["data"] if isinstance(item.get("data"), dict) else item
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    if kind in ("chat", "generic"):
        kind = fields["role"]
    return _ROLES.get(kind, kind), fields


def _kind_by_fields(fields: dict[str, Any]) -> str:
    """Infer the class of an older JavaScript message, which does not record it."""
    return "tool" if "tool_call_id" in fields else "ai" if "tool_calls" in fields else "human"


def _standard(block: Any) -> Any:
    """Unwrap a provider's own block, so that it is known or counted by its own type."""
    is_wrapped = has_keys(block, "type", "value") and block["type"] == "non_standard"
    return block["value"] if is_wrapped and has_keys(block["value"], "type") else block


def _add_message(transcript: Transcript, item: dict[str, Any]) -> None:
    role, message = _unwrap(item)
    content = message.get("content")
    if role == "tool":
        transcript.answer(content, message.get("tool_call_id"), message.get("name"))
        return
    blocks = []
    if isinstance(content, list):
        blocks = [b for b in content if has_keys(b, "type") and b["type"] in _CALL_BLOCKS]
        content = [block for block in content if block not in blocks]
        served = [b for b in content if has_keys(b, "type") and b["type"] in _SERVER_BLOCKS]
        content = [_standard(block) for block in content if block not in served]
        for block in served:
            if block["type"] == "server_tool_call":
                transcript.call(block["name"], block.get("args"), block.get("id"))
            else:
                transcript.answer(block.get("output"), block.get("tool_call_id"))
    raw = message.get("additional_kwargs") or {}
    # Middleware names itself in the messages that it writes, but for older summaries.
    is_harness = role == "user" and (raw.get("lc_source") or str(content).startswith(_SUMMARY))
    transcript.say(role, content, raw.get("reasoning_content"), "harness" if is_harness else None)
    parsed = [*(message.get("tool_calls") or []), *(message.get("invalid_tool_calls") or [])]
    unparsed = raw.get("tool_calls") or list(filter(None, [raw.get("function_call")]))
    for call in parsed or unparsed or blocks:
        if role != "assistant":
            raise ValueError(f"a {role} message makes tool calls, which only the assistant can")
        if key := next((key for key in ("args", "input") if key in call), None):
            transcript.call(call["name"], call[key], call.get("id"))
        else:
            add_call(transcript, {**call, "id": call.get("call_id") or call.get("id")})
