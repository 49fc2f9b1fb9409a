"""OpenAI Responses: a list of items, a request, a response, or the two together."""

from collections.abc import Iterable
from typing import Any

from edgeprobe.logs.content import ENCRYPTED_SUMMARY_NOTE, skip_unknown
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.javascript import unescape_strings
from edgeprobe.logs.protocol import Fit, LogFile
from edgeprobe.logs.tools import Schemas, tool_schemas
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'items of type "function_call", or another that ends in "_call"'

# Codex also writes the last two.
COMPACTIONS = ("compaction", "compaction_summary", "context_compaction")
_TELLING_KINDS = ("reasoning", "program", "program_output", "additional_tools", *COMPACTIONS)
_NO_CONVERSATION = (
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
    "compaction_trigger",
    "configuration_update",
    "reasoning_deadline",
    "item_reference",
)


def fit(record: Any) -> Fit:
    items = items_in(record)
    kinds = [str(item.get("type")) for item in items if "role" not in item or "tools" in item]
    ours = any(kind in _TELLING_KINDS or kind.endswith(("_call", "_call_output")) for kind in kinds)
    return Fit.MESSAGES if ours else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    fields = read_chat(record, file.notes, add_item, "item")
    return fields | {"tools": with_additional_tools(fields["tools"], items_in(record))}


def with_additional_tools(tools: Schemas, items: Iterable[dict[str, Any]]) -> Schemas:
    """Add the tools that these items make available. Each is listed once."""
    schemas = list(tools)
    for item in items:
        if item.get("type") == "additional_tools":
            schemas += [schema for schema in tool_schemas(item["tools"]) if schema not in schemas]
    return tuple(schemas)


def add_item(transcript: Transcript, item: dict[str, Any]) -> None:
    kind = item.get("type") or "message"
    call_id = item.get("call_id") or item.get("callId") or item.get("id")
    transcript.end_answered_turn()
    if kind == "message":
        if item.get("tool_calls"):
            raise ValueError('"tool_calls" is not part of the Responses format')
        transcript.write(item["role"], item["content"])
    elif kind == "agent_message":  # From another of Codex's agents, and so not the user's words.
        transcript.say("user", item["content"], author="agent")
    elif kind == "current_time_reminder":
        transcript.say("system", item["current_time"], author="harness")
    elif kind == "reasoning":
        transcript.write("assistant", [item])
    elif kind in COMPACTIONS:
        # A compacted history begins with the prompts that were kept, and no reply among them.
        kept = None if transcript.has_replies() else range(transcript.position())
        transcript.restart("", kept)
        transcript.notes[ENCRYPTED_SUMMARY_NOTE] += 1
    elif kind == "program":
        transcript.call(kind, {"code": unescape_strings(item["code"])}, call_id)
    elif kind == "program_output":
        transcript.answer(item["result"], call_id)
    elif kind == "apply_patch_call_output":
        transcript.answer(item.get("output") or item["status"], call_id)
    elif kind.endswith(("_call_output", "_call_result")):
        transcript.answer(item["output"], call_id)
    elif kind == "tool_search_output":
        transcript.answer(item["tools"], item.get("call_id"), "tool_search")
    elif kind.endswith("_call"):
        transcript.call(item.get("name") or kind.removesuffix("_call"), _arguments(item), call_id)
        # A tool that the provider runs has its result in the same item.
        for key in ("output", "outputs", "results", "error"):
            if item.get(key) is not None:
                transcript.answer(item[key], call_id)
                break
    elif kind in _NO_CONVERSATION:
        transcript.notes[f"{kind} items (left out)"] += 1
    elif kind != "additional_tools":  # `with_additional_tools` reads those.
        skip_unknown("item", kind, item, transcript.notes)


def _arguments(call: dict[str, Any]) -> Any:
    if call["type"] == "function_call" and not call.get("name"):
        raise ValueError("a tool call has no function name")
    for key in ("arguments", "input", "action", "operation"):
        if key in call:
            return call[key]
    return {key: call[key] for key in ("queries", "code", "actions") if key in call}
