"""BFCL multi-turn result files, v3 and v4. Calls are Python source, which is parsed, never run."""

import ast
import json
from functools import partial
from typing import Any

from edgeprobe.errors import UnsupportedRecord
from edgeprobe.logs.content import skip_unknown
from edgeprobe.logs.json_text import parse_python, python_literal
from edgeprobe.logs.protocol import Fit, LogFile, has_keys, layout_if
from edgeprobe.logs.transcript import Transcript

LOOKS_FOR = 'decoded calls in the turns of "inference_log"'
# The harness says this in a turn where it offers functions that it had held back.
_MORE_FUNCTIONS = "I have updated some more functions you can choose from. What about now?"
_HARNESS_ROLES = ("handler_log", "inference_input", "state_info")


def fit(record: Any) -> Fit:
    is_result = has_keys(record, "id", "result") and (
        "inference_log" in record
        or "input_token_count" in record
        or (str(record["id"]).startswith("multi_turn") and "messages" not in record)
    )
    return layout_if(is_result or has_keys(record, "question", "involved_classes"))


def read(record: Any, file: LogFile) -> dict[str, Any]:
    if "result" not in record:
        raise UnsupportedRecord(
            "this is one of BFCL's tasks, which holds no run. Give a file from its result folder"
        )
    turns = [t for t in record.get("inference_log") or [] if has_keys(t, "begin_of_turn_query")]
    # "result" alone has neither the requests nor the outputs, so every pair would seem unrelated.
    file.notes['results with no turns in "inference_log" (read as empty runs)'] += not turns
    parameters = {
        tool["function"]["name"]: list(
            (tool["function"].get("parameters") or {}).get("properties", ())
        )
        for tool in file.tools
    }
    transcript = Transcript(file.notes).add_all(turns, partial(_add_turn, parameters), "turn")
    return {"id": record["id"], "task_id": record["id"], "messages": transcript.messages()}


def _add_turn(parameters: dict[str, list[str]], transcript: Transcript, turn: Any) -> None:
    for message in turn["begin_of_turn_query"]:
        is_harness = str(message["content"]).endswith(_MORE_FUNCTIONS)
        transcript.say(
            message["role"], message["content"], author="harness" if is_harness else None
        )
    steps = sorted(int(key.removeprefix("step_")) for key in turn if key.startswith("step_"))
    for entries in (turn[f"step_{number}"] for number in steps):
        decoded: Any = next((e for e in entries if "model_response_decoded" in e), {})
        calls = [call for call in decoded.get("model_response_decoded") or [] if call]
        for entry in entries:
            if entry["role"] == "assistant":
                # Where there are calls, the content is those calls in the model's own notation.
                said = "" if calls else entry["content"] or ""
                said = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
                transcript.say("assistant", said, entry.get("reasoning_content"))
                for call in calls:
                    transcript.call(*_parse_call(call, parameters))
            elif entry["role"] == "tool":
                transcript.answer(entry["content"])
            elif entry["role"] not in _HARNESS_ROLES:
                skip_unknown("log record", entry["role"], entry, transcript.notes)


def _parse_call(source: str, parameters: dict[str, list[str]]) -> tuple[str, Any]:
    node = parse_python(source)
    if not isinstance(node, ast.Call):
        name, _, rest = source.partition("(")
        return name, rest.removesuffix(")")
    name = ast.unparse(node.func)
    known = parameters.get(name, [])
    positional = {known[n] if n < len(known) else f"arg{n}": a for n, a in enumerate(node.args)}
    named = {keyword.arg or "kwargs": keyword.value for keyword in node.keywords}
    return name, {key: python_literal(value) for key, value in (positional | named).items()}
