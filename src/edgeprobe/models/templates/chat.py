"""Our messages as a chat template's input, rewritten where it would refuse or drop them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from edgeprobe.logs.trajectory import Call, Message

Tools = Sequence[dict[str, Any]]
Turn = dict[str, Any]


@dataclass(frozen=True)
class Accepts:
    """What a template can be handed."""

    system: bool = True
    late_system: bool = True
    no_user: bool = True
    any_order: bool = True
    tools: bool = True
    bare_tools: bool = True
    any_default: bool = True
    calls: bool = True
    parallel_calls: bool = True
    object_arguments: bool = True
    text_arguments: bool = True
    reasoning_key: str = "reasoning_content"
    reasoning_beside_text: bool = True
    # For part of a conversation: how many calls came before it, which its ids count on from.
    earlier_calls: int = 0


class Chat:
    def __init__(self, messages: Sequence[Message], tools: Tools, accepts: Accepts) -> None:
        self._accepts = accepts
        # Each rewriting that this conversation needed.
        self.adaptations: list[str] = []
        messages = _results_in_call_order(_whole_user_turns(messages))
        self.turns = self._native_turns(messages) if accepts.calls else self._text_turns(messages)
        self.tools = list(tools)
        if not accepts.bare_tools:
            self.tools = [
                {**tool, "function": {"description": "", **tool.get("function", {})}}
                for tool in tools
            ]
        if not accepts.any_default and (plain := _text_defaults(self.tools)) != self.tools:
            self.adaptations.append("the defaults of enums in tool schemas are written as text")
            self.tools = plain
        if tools and not accepts.tools:
            self._adapt("tool schemas are written into the system message", self._listing_tools())
            self.tools = []
        if not (accepts.system and accepts.late_system):
            self._adapt("system text is written into the user's message", self._without_system())
        if not accepts.any_order:
            self._adapt("turns are joined or added so that roles alternate", self._alternating())
        if not self.turns or not (accepts.no_user or any(t["role"] == "user" for t in self.turns)):
            self._adapt("an empty user message is added", _with_user_first(self.turns))

    def _adapt(self, how: str, turns: list[Turn]) -> None:
        if turns != self.turns:
            self.adaptations.append(how)
        self.turns = turns

    def _plain_turn(self, message: Message) -> Turn:
        turn = {"role": message.role, "content": message.content}
        if message.reasoning:
            turn[self._accepts.reasoning_key] = message.reasoning
        return turn

    def _native_turns(self, messages: Sequence[Message]) -> list[Turn]:
        turns: list[Turn] = []
        names: list[str] = []
        for message in messages:
            turn = self._plain_turn(message)
            if message.answers is not None:
                turn |= {
                    "tool_call_id": self._call_id(message.answers),
                    "name": names[message.answers],
                }
            elif message.role == "tool":
                turn = _result_as_text(message)
            calls = [self._native_call(c, n) for n, c in enumerate(message.calls, len(names))]
            names += [call.name for call in message.calls]
            if not calls:
                turns.append(turn)
                continue
            if message.reasoning and message.content and not self._accepts.reasoning_beside_text:
                self.adaptations.append("a calling turn's text joins its reasoning")
                both = f"{message.reasoning}\n{message.content}"
                turn |= {"content": "", self._accepts.reasoning_key: both}
            if len(calls) == 1 or self._accepts.parallel_calls:
                turns.append({**turn, "tool_calls": calls})
                continue
            self.adaptations.append("parallel calls are written as one turn each")
            # All results still follow the last call: no call sees what it could not have.
            turns.append({**turn, "tool_calls": calls[:1]})
            turns += [{"role": "assistant", "content": "", "tool_calls": [c]} for c in calls[1:]]
        return turns

    def _call_id(self, number: int) -> str:
        return f"call{number + self._accepts.earlier_calls:05}"  # Mistral wants nine alphanumerics.

    def _native_call(self, call: Call, number: int) -> dict[str, Any]:
        arguments = call.arguments
        if isinstance(arguments, str) and not self._accepts.text_arguments:
            arguments = {"arguments": arguments}
        if isinstance(arguments, dict) and not self._accepts.object_arguments:
            arguments = json.dumps(arguments, ensure_ascii=False)
        function = {"name": call.name, "arguments": arguments}
        return {"id": self._call_id(number), "type": "function", "function": function}

    def _text_turns(self, messages: Sequence[Message]) -> list[Turn]:
        """Write calls and results into the messages' text (docs/capture.md)."""
        turns = []
        for message in messages:
            turn = _result_as_text(message) if message.role == "tool" else self._plain_turn(message)
            written = [
                f"<tool_call>\n{json.dumps(call.model_dump(), ensure_ascii=False)}\n</tool_call>"
                for call in message.calls
            ]
            turn["content"] = "\n".join(filter(None, [turn["content"], *written]))
            turns.append(turn)
        return _joined(turns, "user")

    def _listing_tools(self) -> list[Turn]:
        schemas = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in self.tools)
        listing, turns = f"<tools>\n{schemas}\n</tools>", self.turns
        if turns and turns[0]["role"] == "system":
            listing, turns = f"{turns[0]['content']}\n\n{listing}", turns[1:]
        return [{"role": "system", "content": listing}, *turns]

    def _without_system(self) -> list[Turn]:
        kept = int(self._accepts.system)
        if not any(turn["role"] == "system" for turn in self.turns[kept:]):
            return self.turns
        later = [{**t, "role": "user"} if t["role"] == "system" else t for t in self.turns[kept:]]
        return _joined([*self.turns[:kept], *later], "user")

    def _alternating(self) -> list[Turn]:
        turns = [t for t in self.turns if t != {"role": "assistant", "content": ""}]
        return _with_user_first(_joined(turns, "user", "assistant"))


def _whole_user_turns(messages: Sequence[Message]) -> list[Message]:
    """Join again the messages into which a user's turn was split by their authors."""
    whole: list[Message] = []
    for role, run in groupby(messages, lambda message: message.role):
        parts = list(run)
        if role == "user" and len(parts) > 1 and any(part.author for part in parts):
            content = "\n".join(part.content for part in parts if part.content)
            parts = [Message(role="user", content=content)]
        whole += parts
    return whole


def _results_in_call_order(messages: Sequence[Message]) -> list[Message]:
    """Sort parallel calls' results into the calls' order, since most templates write no ids."""
    ordered: list[Message] = []
    for _, run in groupby(messages, lambda message: message.answers is not None):
        ordered += sorted(run, key=lambda message: message.answers or 0)
    return ordered


def _text_defaults(schema: Any) -> Any:
    """Turn into text each default that stands beside a list of choices."""
    if isinstance(schema, list):
        return [_text_defaults(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    changed = {key: _text_defaults(value) for key, value in schema.items()}
    has_choices = any(isinstance(schema.get(key), list) for key in ("enum", "oneOf"))
    if has_choices and not isinstance(schema.get("default", ""), str):
        changed["default"] = json.dumps(schema["default"])
    return changed


def _result_as_text(message: Message) -> Turn:
    return {"role": "user", "content": f"<tool_response>\n{message.content}\n</tool_response>"}


def _joined(turns: list[Turn], *roles: str) -> list[Turn]:
    joined: list[Turn] = []
    for turn in turns:
        last = joined[-1] if joined else {}
        if turn["role"] == last.get("role") and turn["role"] in roles and "tool_calls" not in last:
            joined[-1] = {**last, **turn, "content": f"{last['content']}\n{turn['content']}"}
        else:
            joined.append(turn)
    return joined


def _with_user_first(turns: list[Turn]) -> list[Turn]:
    start = int(bool(turns) and turns[0]["role"] == "system")
    if turns[start:] and turns[start]["role"] == "user":
        return turns
    return [*turns[:start], {"role": "user", "content": ""}, *turns[start:]]
