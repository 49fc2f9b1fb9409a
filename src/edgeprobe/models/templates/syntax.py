"""Reading calls out of a model's text, in the layout that its template writes them in."""

import json
import re
from dataclasses import dataclass
from typing import Any

from edgeprobe.logs.checks import check_nesting
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.models.templates.chat import Tools
from edgeprobe.models.templates.dialect import Dialect, control_tokens
from edgeprobe.models.templates.template import Unrenderable

_ASK = Message(role="user", content="RequestMark")
_MARKED = Call(name="name_mark", arguments={"key_one": "ValueOne", "key_two": "ValueTwo"})
_TRIAL = Message(
    role="assistant", calls=(Call(name="trial", arguments={"a": 'say "hi"', "b": [1, 2]}),)
)


@dataclass(frozen=True)
class Parsed:
    message: Message
    # Where each call starts and ends in the text.
    places: list[tuple[int, int]]
    # Calls that were begun but name no tool. Their text stays in the message.
    nameless: int


class Syntax:
    """Raises Unrenderable unless what the template writes is read back unchanged."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        written = self._written(Message(role="assistant", calls=(_MARKED,)))
        after_name = written.partition(_MARKED.name)[2]
        self._marker = re.match(r"<[^>]*>|\[[^]]*\]|\S*", dialect.opening)[0]  # type: ignore[index]
        self._start = re.compile(
            _loosely(dialect.opening) + r"(\w[\w .:/-]*?)(?=\s*[^\w .:/-]|\s*$)"
        )
        self._entry: re.Pattern[str] | None = None
        if match := re.search(r'\{\s*"key_one".*"ValueTwo"\s*\}', after_name, re.DOTALL):
            middle, closing = after_name[: match.start()], after_name[match.end() :]
        else:
            middle, closing = self._learn_entries(after_name)
        self._middle, self._closing = re.compile(_loosely(middle)), re.compile(_loosely(closing))
        for message in (_TRIAL, Message(role="assistant", content="ReplyMark")):
            if not self._marker or self.parse(self._written(message), ()).message != message:
                raise Unrenderable("its calls are written in a form that edgeprobe cannot parse")

    def parse(self, text: str, tools: Tools) -> Parsed:
        thought, closed, _ = text.partition("</think>")
        if not closed:
            thought = text if text.lstrip().startswith("<think>") else ""
        position = len(thought) + len(closed)
        calls, places, said = [], [], ""
        while match := self._start.search(text, position):
            said += text[position : match.start()]
            arguments, position = self._arguments(text, match.end(), match[1], tools)
            calls.append(Call(name=match[1], arguments=arguments))
            places.append((match.start(), position))
        said += text[position:]
        message = Message(
            role="assistant",
            content=said.strip(),
            reasoning=thought.strip().removeprefix("<think>").strip(),
            calls=tuple(calls),
        )
        return Parsed(message, places, said.count(self._marker))

    def _written(self, message: Message) -> str:
        """Return the turn as a model would write it after the prompt, without its end token."""
        template = self._dialect.template
        prompt = template.render([_ASK], [], prompt=True)
        text = template.render([_ASK, message], [])
        if not text.startswith(prompt):
            raise Unrenderable("a turn does not start with the prompt for it")
        text = text.removeprefix(prompt).rstrip()
        return text.removesuffix(self._dialect.trailer.rstrip())

    def _learn_entries(self, text: str) -> tuple[str, str]:
        """Learn the tags of a template that writes each argument between tags of its own."""
        marks = r"(.*)key_one(.*)ValueOne(.*)key_two.*ValueTwo(.*)"
        if not (match := re.fullmatch(marks, text, re.DOTALL)):
            raise Unrenderable("its arguments are neither JSON nor keys and values in tags")
        before, between, onward, after = match.groups()
        end = re.match(r"\s*(<[^>]*>)?", onward)[0]  # type: ignore[index]
        begin = onward.removeprefix(end).strip()
        if not (end.strip() and before.rstrip().endswith(begin)):
            raise Unrenderable("its arguments are neither JSON nor keys and values in tags")
        entry = rf"\s*{_loosely(begin)}([^<>\n]+?){_loosely(between)}(.*?){_loosely(end)}"
        self._entry = re.compile(entry, re.DOTALL)
        return before.rstrip().removesuffix(begin), after.removeprefix(end)

    def _arguments(
        self, text: str, start: int, name: str, tools: Tools
    ) -> tuple[dict[str, Any] | str, int]:
        """Return a call's arguments and where it ends. Those that do not parse stay text."""
        middle = self._middle.match(text, start)
        start = middle.end() if middle else start
        try:
            arguments, end = self._read(text, start, name, tools)
            check_nesting(arguments)
            if isinstance(arguments, dict) and (closing := self._closing.match(text, end)):
                return arguments, len(text[: closing.end()].rstrip())
        except (ValueError, RecursionError):
            pass
        following = self._start.search(text, start)
        rest = text[start : following.start() if following else None].rstrip()
        closing = re.search(rf"(?:{self._closing.pattern})$", rest)
        return rest[: closing.start() if closing else None], start + len(rest)

    def _read(self, text: str, start: int, name: str, tools: Tools) -> tuple[Any, int]:
        if self._entry is None:
            end = json.JSONDecoder().raw_decode(text, start)[1]
            parsed = parse_embedded(text[start:end])
            # Some models, Granite among them, write the object as a string, as OpenAI's API does.
            return parse_embedded(parsed) if isinstance(parsed, str) else parsed, end
        arguments: dict[str, Any] = {}
        while entry := self._entry.match(text, start):
            key, value = entry.groups()
            parsed = None if _is_string(tools, name, key) else parse_embedded(value)
            arguments[key], start = value if parsed is None else parsed, entry.end()
        return arguments, start


def stop_tokens(dialect: Dialect) -> set[int]:
    """Return the control tokens with which the template ends a turn."""
    template = dialect.template
    reply = template.render([_ASK, Message(role="assistant", content="ReplyMark"), _ASK], [])
    endings = (dialect.trailer + dialect.sequel, reply.partition("ReplyMark")[2])
    return {
        int(template.tokenise(text[start:stop])[0][0])
        for text in endings
        for start, stop in control_tokens(template.tokenizer, text)[:1]
    }


def _loosely(literal: str) -> str:
    """Return a pattern for the text that allows any white space round its tags and words."""
    parts = re.findall(r"<[^<>\s]*>|\w+|\S", literal)
    lead = r"\s*" * (literal[:1].isspace() or literal[:1] in '}"')
    return lead + r"\s*".join(map(re.escape, parts)) + r"\s*" * literal[-1:].isspace()


def _is_string(tools: Tools, name: str, key: str) -> bool:
    functions = (tool["function"] for tool in tools if tool["function"]["name"] == name)
    schemas = (f.get("parameters", {}).get("properties", {}).get(key, {}) for f in functions)
    return any(schema.get("type") == "string" for schema in schemas)
