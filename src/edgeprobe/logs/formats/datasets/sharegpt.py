"""ShareGPT turns and Hermes-style text: calls have a role of their own, or stand in tags."""

import json
import re
from collections.abc import Iterator
from typing import Any

from edgeprobe.logs.bracket_calls import bracket_calls
from edgeprobe.logs.content import block_types, read_content
from edgeprobe.logs.envelope import items_in, read_chat
from edgeprobe.logs.formats.apis.openai_chat import add_call
from edgeprobe.logs.json_text import parse_embedded, parse_python, python_literal
from edgeprobe.logs.protocol import Fit, LogFile, has_keys
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = '"function_call" turns, or <tool_call> tags or [name(key=value)] in the text'

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
_CALL_ROLES = ("function_call", "tool_call")
_RESULT_ROLES = ("observation", "tool", "tool_response", "function_response", "function")
_THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)""")
_XML_CALL = re.compile(r"\s*<function=([^>\n]+)>")
_XML_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?(?:</parameter>|\Z)", re.DOTALL)


def fit(record: Any) -> Fit:
    items = items_in(record)
    if any("from" in item or item.get("role") in _CALL_ROLES for item in items):
        return Fit.MESSAGES
    # Where a harness has parsed the calls, tags that are left in the text were never run.
    if any(_has_native_calls(item) for item in items):
        return Fit.NONE
    said = (str(item.get("content")) for item in items if item.get("role") == "assistant")
    has_results = any(item.get("role") in _RESULT_ROLES for item in items)
    is_ours = any("<tool_call>" in text or (has_results and bracket_calls(text)) for text in said)
    return Fit.MESSAGES if is_ours else Fit.NONE


def read(record: Any, file: LogFile) -> dict[str, Any]:
    return read_chat(record, file.notes, _add_turn, "turn")


def _has_native_calls(item: dict[str, Any]) -> bool:
    return "role" not in item or bool(
        item.get("tool_calls") or item.get("function_call") or "tool_use" in block_types(item)
    )


def _add_turn(transcript: Transcript, turn: dict[str, Any]) -> None:
    role, value = (
        (turn["from"], turn["value"]) if "from" in turn else (turn["role"], turn["content"])
    )
    role = _ROLES.get(role, role)
    is_data = role in _CALL_ROLES or role in _RESULT_ROLES
    text, reasoning = read_content(value, transcript.notes, is_result=is_data)
    if role in _RESULT_ROLES or (role == "user" and text.lstrip().startswith("<tool_response>")):
        _add_results(transcript, text, turn)
    elif role == "assistant" and (calls := bracket_calls(text)):
        transcript.say(role, "", reasoning)
        for name, arguments in calls:
            transcript.call(name, arguments)
    elif role == "assistant" or role in _CALL_ROLES:
        thought = opening[0] if (opening := _THOUGHT.match(text)) else ""
        prose, bodies = split_calls(text[len(thought) :])
        if role in _CALL_ROLES:
            prose, bodies = (prose, bodies) if bodies else ("", [prose])
            transcript.write("assistant", thought + prose)
        else:
            transcript.say(role, thought + prose, turn.get("reasoning_content") or reasoning)
        for call in [
            *(c for body in bodies for c in _calls(body)),
            *(turn.get("tool_calls") or []),
        ]:
            add_call(transcript, call)
    else:
        transcript.say(role, text)


def split_calls(text: str) -> tuple[str, list[str]]:
    """Return the text outside the call tags, and in each. An argument may spell out a tag."""
    prose, bodies, position = [], [], 0
    while (start := text.find("<tool_call>", position)) >= 0:
        prose.append(text[position:start])
        start += len("<tool_call>")
        stop = text.find("</tool_call>", _end_of_json(text, start))
        stop = len(text) if stop < 0 else stop
        bodies.append(text[start:stop])
        position = stop + len("</tool_call>")
    prose.append(text[position:])
    return "\n".join(filter(None, map(str.strip, prose))) if bodies else text, bodies


def _end_of_json(text: str, start: int) -> int:
    while text[start : start + 1].isspace():
        start += 1
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except ValueError:
        return start


def _parse(body: str) -> Any:
    """Parse JSON, or the Python literals that Hermes data sets also write."""
    parsed = parse_embedded(body)
    if parsed is None and (node := parse_python(body)):
        return python_literal(node)
    return parsed


def _calls(body: str) -> Iterator[Any]:
    if name := _XML_CALL.match(body):
        yield {"name": name[1], "arguments": dict(_XML_PARAMETER.findall(body))}
    elif isinstance(parsed := _parse(body), dict | list):
        for call in parsed if isinstance(parsed, list) else [parsed]:
            yield {"arguments": call["parameters"], **call} if "parameters" in call else call
    elif name := _NAME.search(body):
        yield {"name": name[1], "arguments": body.strip()}
    else:
        raise ValueError(f"the call {body.strip()[:40]!r} names no tool")


def _add_results(transcript: Transcript, text: str, turn: dict[str, Any]) -> None:
    if text.lstrip().startswith("<tool_response>"):
        inner = text.strip().removeprefix("<tool_response>")
        inner, closing, after = inner.rpartition("</tool_response>")
        for body in re.split(r"</tool_response>\s*<tool_response>", inner if closing else after):
            _add_tagged_result(transcript, body.strip())
        if closing and after:
            transcript.say("user", after.strip())
        return
    listed = parse_embedded(text)
    is_list = isinstance(listed, list) and len(listed) == transcript.calls_just_made() > 0
    # One turn may list the results of parallel calls. ToolACE names the tool of each.
    if is_list and all(has_keys(result, "name", "results") for result in listed):
        for result in listed:
            transcript.answer(result["results"], name=result["name"])
    elif is_list and len(listed) > 1 and "observation" in turn.values():
        for result in listed:
            transcript.answer(result)
    else:
        transcript.answer(text, turn.get("tool_call_id"), turn.get("name"))


def _add_tagged_result(transcript: Transcript, body: str) -> None:
    wrapper = _parse(body) if body.startswith("{") else None
    if isinstance(wrapper, dict) and set(wrapper) - {"tool_call_id"} == {"name", "content"}:
        transcript.answer(wrapper["content"], name=wrapper["name"])
    else:
        transcript.answer(body)
