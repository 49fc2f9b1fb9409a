"""A Codex thread's items, as messages with their fresh contexts."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from edgeprobe.logs.checks import at
from edgeprobe.logs.content import ENCRYPTED_SUMMARY_NOTE, read_content
from edgeprobe.logs.formats.apis.openai_responses import COMPACTIONS, add_item
from edgeprobe.logs.formats.coding_agents.codex.authors import SUMMARY_OPENING
from edgeprobe.logs.formats.coding_agents.codex.items import Item
from edgeprobe.logs.javascript import unescape_strings
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.trajectory import Message
from edgeprobe.logs.transcript import Transcript

# Tools whose whole input is JavaScript.
_CELLS = ("exec", "js_repl")


class Conversation:
    def __init__(self, instructions: str | None, notes: Counter[str]) -> None:
        self._transcript = Transcript(notes)
        if instructions is not None:
            self._transcript.say("system", instructions)
        self._instructions = list(range(self._transcript.position()))
        # Where each item stands, by what it holds. A compaction repeats the items that it keeps.
        self._places: dict[Hashable, list[int]] = defaultdict(list)
        # What a compaction keeps unless it says otherwise: the opening context, and the prompts.
        self._lasting: list[int] = []
        self._has_begun = False
        # The ids of the calls whose output a cell printed.
        self._cells: set[Any] = set()

    def read(self, items: list[Item]) -> tuple[Message, ...]:
        for item in items:
            with at(item.place):
                if item.fields.get("type") == "compacted":
                    self._add_compaction(item.fields["message"], item.replacement)
                else:
                    self._add(item)
        return self._transcript.messages()

    def _add(self, item: Item) -> int | None:
        """Add an item, and return the place of the message that holds it, if one does."""
        start = self._transcript.position()
        if not item.author:
            self._transcript.time = item.time
            add_item(self._transcript, self._unescaped(item.fields))
        elif item.fields["content"]:
            self._transcript.say("user", item.fields["content"], author=item.author)
        place = self._transcript.position() - 1
        kind = str(item.fields.get("type"))
        is_reply = item.fields.get("role") == "assistant" or kind.endswith(("reasoning", "_call"))
        if place < start and not is_reply:
            return None
        self._places[_identity(item.fields)].append(place)
        self._has_begun |= item.starts_turn or is_reply
        if item.is_prompt or not self._has_begun:
            self._lasting.append(place)
        return place

    def _unescaped(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Resolve the escapes in a JavaScript cell, and in the JSON that it printed."""
        kind, name, call_id = fields.get("type"), fields.get("name"), fields.get("call_id")
        if kind == "custom_tool_call" and name in _CELLS:
            self._cells.add(call_id)
            return fields | {"input": unescape_strings(fields["input"])}
        if kind == "function_call" and name in ("js", "wait"):
            arguments = parse_embedded(str(fields.get("arguments")))
            if has_keys(arguments, "cell_id") or has_keys(arguments, "code"):
                self._cells.add(call_id)
            if has_keys(arguments, "code"):
                code = unescape_strings(arguments["code"])
                return fields | {"arguments": arguments | {"code": code}}
        if str(kind).endswith("_call_output") and call_id in self._cells:
            text, _ = read_content(fields["output"], self._transcript.notes, is_result=True)
            return fields | {"output": _unescape_printed_json(text)}
        return fields

    def _add_compaction(self, summary: str, replacement: list[Item] | None) -> None:
        if replacement is None:
            before, after = list(self._lasting), []
        else:
            index = self._summary_index(summary, replacement)
            if index < len(replacement) and replacement[index].author:
                given = replacement[index].fields["content"]
                summary = given if summary.strip() in given else f"{given}\n{summary}"
            taken: set[int] = set()
            after = self._find(replacement[index + 1 :], taken)
            before = self._find(replacement[:index], taken)
        self._transcript.notes[ENCRYPTED_SUMMARY_NOTE] += not summary
        # Several items of one turn share a message, which is kept once.
        kept = dict.fromkeys([*self._instructions, *before])
        self._transcript.restart(summary, kept, [p for p in dict.fromkeys(after) if p not in kept])
        fields = {"role": "user", "content": summary}
        self._places[_identity(fields)].append(self._transcript.position() - 1)

    def _summary_index(self, summary: str, history: list[Item]) -> int:
        """Return where the summary stands in a new history, or its length if it holds none."""
        for index in reversed(range(len(history))):
            item = history[index]
            if item.fields.get("type") in COMPACTIONS:
                return index
            text = item.fields["content"] if item.author else ""
            if text.startswith(SUMMARY_OPENING) or (summary and summary.strip() in text):
                return index
        # Codex gives a summary the user's role, so it may be a last prompt that nobody has sent.
        if history and history[-1].is_prompt and self._has_begun:
            return len(history) - (not self._places[_identity(history[-1].fields)])
        return len(history)

    def _find(self, items: list[Item], taken: set[int]) -> list[int]:
        """Return the places of these items, and add those that the log has not shown before."""
        known: list[int | None] = []
        # A prompt such as "Go on" repeats, and the latest ones are kept.
        for item in reversed(items):
            places = self._places[_identity(item.fields)]
            place = next((p for p in reversed(places) if p not in taken), None)
            if place is not None and item.author:
                taken.add(place)
            known.insert(0, place)
        kept = [
            self._add(item) if place is None else place
            for item, place in zip(items, known, strict=True)
            if item.fields.get("type") not in (*COMPACTIONS, "ghost_snapshot")
        ]
        return [place for place in kept if place is not None]


def _identity(fields: dict[str, Any]) -> Hashable:
    if "role" in fields and "content" in fields:
        return fields["role"], read_content(fields["content"], Counter())[0]
    return fields.get("type"), fields.get("call_id") or fields.get("id") or str(fields)


def _unescape_printed_json(output: str) -> str:
    """Unescape the lines of JSON in an output. One that is all JSON is searched as JSON anyway."""
    if parse_embedded(output) is not None:
        return output
    return "\n".join(
        unescape_strings(line) if _is_json(line) else line for line in output.split("\n")
    )


def _is_json(line: str) -> bool:
    """Say whether a line is JSON, or one member of an indented object or list."""
    member = line.strip().removesuffix(",")
    return "\\" in member and any(parse_embedded(text) for text in (member, f"{{{member}}}"))
