"""A conversation as both pages hand it to their scripts (assets/conversation.js)."""

from collections.abc import Iterable
from typing import Any

from edgeprobe.report.arguments import fields_of, gist_of, label_of
from edgeprobe.report.shown_text import ShownText
from edgeprobe.utils.masking import displayable

_GIST_WIDTH = 160

# A text's number, and a start and an end within it.
PageSpan = tuple[int, int, int]
# Each is a label, such as an argument's name, and a text's number.
Parts = list[tuple[str, int]]


class Conversation:
    """Every text stands once in a list, and messages, calls and spans name it by its number."""

    def __init__(self) -> None:
        self.texts: list[ShownText] = []
        self.messages: list[dict[str, Any]] = []
        self.calls: list[dict[str, Any]] = []

    def add_text(self, written: str) -> int:
        self.texts.append(ShownText(written))
        return len(self.texts) - 1

    def add_message(
        self, number: int, role: str, texts: Iterable[tuple[str, str]], calls: Iterable[int] = ()
    ) -> Parts:
        """Add a message with its labelled texts, and the numbers of the calls that it makes."""
        parts = [(displayable(label), self.add_text(text)) for label, text in texts]
        self.messages.append({"number": number, "role": role, "parts": parts, "calls": [*calls]})
        return parts

    def add_call(self, tool: str, arguments: object, output: str | None) -> dict[str, int]:
        """Add the next call. Return the numbers of its arguments' texts, by their paths."""
        fields = [(path, self.add_text(text)) for path, text in fields_of(arguments)]
        self.calls.append(
            {
                "tool": displayable(tool),
                "gist": gist_of(arguments, _GIST_WIDTH),
                "parts": [(label_of(path), text) for path, text in fields],
                "output": None if output is None else self.add_text(output),
            }
        )
        return dict(fields)

    def span(self, text: int, start: int, end: int) -> PageSpan:
        return text, *self.texts[text].span(start, end)

    def as_json(self) -> dict[str, Any]:
        colours = {number: text.colours() for number, text in enumerate(self.texts)}
        return {
            "texts": [text.text for text in self.texts],
            "colours": {number: codes for number, codes in colours.items() if codes},
            "messages": self.messages,
            "calls": self.calls,
        }
