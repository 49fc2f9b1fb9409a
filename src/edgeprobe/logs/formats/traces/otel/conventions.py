"""What a span's attributes say was asked, answered and run."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from edgeprobe.logs.content import block_types
from edgeprobe.logs.events import Event
from edgeprobe.logs.formats.traces.otel.spans import Span
from edgeprobe.logs.json_text import decoded, either_case, parse_embedded
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.trajectory import Author

_AGENT_OPERATIONS = ("invoke_agent", "invoke_workflow")
# The attribute under which another format gives a request that it has read into events.
EXCHANGE = "edgeprobe.exchange"
# And the one under which it gives the counts of what it left out.
NOTES = "edgeprobe.notes"
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "gen_ai.tool.args", "ai.toolCall.args", "tool_arguments",
    "gcp.vertex.agent.tool_call_args", "input.value",
)  # fmt: skip
_RESULTS = (
    "gen_ai.tool.call.result", "gen_ai.output", "ai.toolCall.result", "tool_response",
    "gcp.vertex.agent.tool_response", "output.value",
)  # fmt: skip
_KINDS = (
    *_AGENT_OPERATIONS, "create_agent", "chat", "text_completion", "generate_content", "call_llm",
    "embeddings", "retrieval", "execute_tool", "execute_event_loop_cycle", "LLM", "AGENT", "TOOL",
    "CHAIN", "EMBEDDING", "RETRIEVER", "RERANKER", "GUARDRAIL", "EVALUATOR", "PROMPT",
)  # fmt: skip
# smolagents retells calls and results in roles of its own. Its tool spans hold the real ones.
_ROLES = {"model": "assistant", "tool-call": "assistant", "tool-response": "user"}
# How ADK begins to tell one agent what another did.
_RETOLD = re.compile(r"For context:(?:$|\s*\[[^\]]+\] | below is a transcript)")


def is_agent(span: Span) -> bool:
    return (
        span.first("gen_ai.operation.name") in _AGENT_OPERATIONS
        or span.first("openinference.span.kind") == "AGENT"
    )


def unknown_kind(span: Span) -> Any:
    kind = span.first("gen_ai.operation.name", "openinference.span.kind")
    return None if kind in _KINDS or has_messages(span) or tool_run(span) else kind


def opening(span: Span) -> list[Event]:
    """Return what an agent was first told, from its own span or its first request's."""
    if has_messages(span):
        return list(takewhile(lambda event: event.kind in ("system", "user"), exchange(span)[0]))
    told = span.first("input.value")
    return [Event("user", told)] if told and isinstance(told, str) else []


def has_messages(span: Span) -> bool:
    prefixes = (EXCHANGE, "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt.0.")
    return any(name.startswith(prefixes) for name in span.attributes)


def exchange(span: Span) -> tuple[list[Event], list[list[Event]]]:
    """Return the input of a model's span, and its output: one or more alternative choices."""
    if read := span.first(EXCHANGE):
        return read[0], [read[1]]
    if "gen_ai.input.messages" in span.attributes:
        asked = decoded(span.first("gen_ai.input.messages")) or []
        if (system := span.first("gen_ai.system_instructions")) and not any(
            message["role"] == "system" for message in asked
        ):
            is_text = isinstance(system, str) and not system.startswith("[")
            asked = [{"role": "system", "content" if is_text else "parts": system}, *asked]
        answered = decoded(span.first("gen_ai.output.messages")) or []
    else:
        asked = _indexed(span, "llm.input_messages") or _indexed(span, "gen_ai.prompt")
        answered = _indexed(span, "llm.output_messages") or _indexed(span, "gen_ai.completion")
    outputs = [list(_events(message, "assistant")) for message in answered]
    if len(outputs) < 2 or not _are_choices(span, answered, outputs):
        outputs = [[event for output in outputs for event in output]]
    return [event for message in asked for event in _events(message, None)], outputs


def _are_choices(span: Span, messages: list[Any], outputs: list[list[Event]]) -> bool:
    """Tell alternative replies from the items of one reply, which may be listed in the same way."""
    own_kinds = ("assistant", "reasoning", "call")
    if is_agent(span) or any(event.kind not in own_kinds for output in outputs for event in output):
        return False
    settings, reply = (_object(span, key) for key in ("llm.invocation_parameters", "output.value"))
    count = span.first("gen_ai.request.choice.count") or settings.get("n")
    count = count or either_case(settings, "candidateCount")
    if count := count or len(reply.get("choices") or reply.get("candidates") or []):
        return int(count) > 1
    # The GenAI conventions give each choice one message, with the reason why it ended.
    return "gen_ai.output.messages" in span.attributes or all(
        "finish_reason" in message.get("message", message) for message in messages
    )


def _object(span: Span, name: str) -> dict[str, Any]:
    value = span.first(name)
    value = parse_embedded(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def offered_tools(span: Span) -> Any:
    listed = [decoded(entry["tool"]["json_schema"]) for entry in _indexed(span, "llm.tools")]
    return span.first("gen_ai.tool.definitions") or listed


def tool_run(span: Span) -> tuple[Event, Event] | None:
    """Return a tool span's call and result, if it recorded either."""
    kinds = span.first("gen_ai.operation.name"), span.first("openinference.span.kind")
    name = span.first("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    if not {"execute_tool", "TOOL"} & set(kinds) and (not name or set(kinds) & set(_KINDS)):
        return None
    call_id = span.first("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
    arguments, result = span.first(*_ARGUMENTS), span.first(*_RESULTS)
    if arguments is None and result is None:
        return None
    given = parse_embedded(arguments) if isinstance(arguments, str) else arguments
    if has_keys(given, "args", "kwargs") and isinstance(given["kwargs"], dict):
        # smolagents records the Python call.
        arguments = {f"arg{n}": value for n, value in enumerate(given["args"])} | given["kwargs"]
    return Event("call", arguments, call_id, name), Event("result", result, call_id, name)


def _indexed(span: Span, prefix: str) -> list[Any]:
    """Rebuild a list that was flattened into names such as `prefix.0.message.role`."""
    tree: dict[str, Any] = {}
    for name, value in span.attributes.items():
        if name == prefix and isinstance(value, list):
            tree |= {str(n): _nested(item) for n, item in enumerate(value)}
        elif name.startswith(prefix + "."):
            _plant(tree, name.removeprefix(prefix + "."), value)
    return _in_order(tree)


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return {str(n): _nested(item) for n, item in enumerate(value)}
    if not isinstance(value, dict):
        return value
    tree: dict[str, Any] = {}
    for name, child in value.items():
        _plant(tree, name, child if name.endswith("arguments") else _nested(child))
    return tree


def _plant(tree: dict[str, Any], name: str, value: Any) -> None:
    *path, last = name.split(".")
    for key in path:
        tree = tree.setdefault(key, {})
    tree[last] = value


def _in_order(tree: Any) -> list[Any]:
    if isinstance(tree, list):
        return tree
    return [tree[key] for key in sorted(filter(str.isdigit, tree or {}), key=int)]


def _events(message: dict[str, Any], default_role: str | None) -> Iterator[Event]:
    message = message.get("message", message)
    role = message.get("role") or default_role or message["role"]
    events = list(_message_events(message, _ROLES.get(role, role)))
    author = "content" if role == "tool-response" else _author(events)
    return (event._replace(author=author) if event.kind == "user" else event for event in events)


def _author(events: list[Event]) -> Author | None:
    """Say who wrote a message in the user's role, where its text shows that the user did not."""
    first = next((event.content for event in events if event.kind == "user"), "")
    first = first[0] if isinstance(first, list) and first else first
    text = str(first.get("text") if isinstance(first, dict) else first)
    if _RETOLD.match(text):
        return "agent"
    # Some instrumentations write Anthropic's blocks as one string of JSON.
    blocks = parse_embedded(text) if text.startswith("[") else None
    if isinstance(blocks, list) and "tool_result" in block_types({"content": blocks}):
        return "content"
    return None


def _message_events(message: dict[str, Any], role: str) -> Iterator[Event]:
    if "parts" in message:
        yield from (_part(role, part) for part in decoded(message["parts"]))
        return
    blocks = [entry["message_content"] for entry in _in_order(message.get("contents"))]
    thoughts = [b for b in blocks if b.get("type") in ("reasoning", "thinking") and b.get("text")]
    yield from (Event("reasoning", thought["text"]) for thought in thoughts)
    content: Any = [b for b in blocks if b.get("type") != "tool_use" and b not in thoughts]
    content = content or message.get("content")
    if role == "tool" or message.get("tool_call_id"):
        yield Event("result", content, message.get("tool_call_id"), message.get("name"))
    elif content:
        yield Event(role, content)
    for entry in _in_order(message.get("tool_calls")):
        call = entry.get("tool_call", entry)
        function = call.get("function", call)
        yield Event("call", function.get("arguments"), call.get("id"), function["name"])
    if name := message.get("function_call_name"):
        yield Event("call", message.get("function_call_arguments_json"), None, name)


def _part(role: str, part: dict[str, Any]) -> Event:
    kind = part["type"]
    if kind.endswith("tool_call"):
        return Event("call", part.get("arguments", part.get(kind)), part.get("id"), part["name"])
    if kind.endswith("tool_call_response"):
        key = next((key for key in ("result", kind) if key in part), "response")
        return Event("result", part[key], part.get("id"), part.get("name"))
    if kind in ("reasoning", "thinking"):
        return Event("reasoning", part.get("content"))
    if kind == "compaction":
        return Event("restart", part.get("content"))
    if kind == "text":
        return Event("result" if role == "tool" else role, part["content"])
    return Event(role, [{"type": "file"} if kind in ("blob", "uri") else part])
