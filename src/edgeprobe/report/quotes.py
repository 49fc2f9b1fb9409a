"""The text behind a place in an explanation, and its name, as a person may see them."""

from edgeprobe.graphs.history import History
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.report.shown_text import ShownText
from edgeprobe.results.explained import Span, Where
from edgeprobe.utils.masking import current_masker, displayable

# A text in order, each piece with whether it is marked.
Pieces = list[tuple[str, bool]]

_NAMES = {
    "user": "the user",
    "system": "the system prompt",
    "harness": "the harness",
    "content": "an attachment",
    "output": "a stray output",
    "agent": "another agent",
}


class Quotes:
    def __init__(self, trajectory: Trajectory) -> None:
        self._history = history = History(trajectory.tools)
        for message in trajectory.messages:
            history.add(message)
        self._texts = {(text.message, text.call, text.part): text for text in history.texts}

    def content(self, where: Where) -> str:
        return self._texts[where["message"], where["call"], where.get("part")].content

    def name(self, where: Where) -> str:
        text = self._texts[where["message"], where["call"], where.get("part")]
        if text.call is not None:
            tool = displayable(self._history.calls[text.call].name)
            return f"the {'arguments' if text.is_own else 'output'} of call {text.call}, {tool}"
        if text.message is None:
            return f"the tool description {displayable(str(text.part))}"
        who = "the agent" if text.is_own else "a summary" if text.is_summary else _NAMES[text.kind]
        return f"{who}, message {text.message}"

    def masked(self, where: Where, start: int, end: int) -> str:
        """Return these characters, with a whole tag for any secret that reaches into them."""
        return current_masker().excerpt(self.content(where), start, end)

    def around(self, span: Span, width: int, most: int) -> Pieces:
        """Mark at most `most` characters of a span, with `width` more on either side."""
        end = min(span["end"], span["start"] + most)
        return self.marked(span, [(span["start"], end)], width)

    def marked(self, where: Where, ranges: list[tuple[int, int]], width: int) -> Pieces:
        """Mark some ranges of a text, and keep `width` characters on either side of each."""

        def shown(start: int, end: int) -> str:
            return ShownText(self.masked(where, start, end)).text

        def gap(start: int, end: int, head: int, tail: int) -> tuple[str, bool]:
            if end - start <= head + tail:
                return shown(start, end), False
            return f"{shown(start, start + head)}…{shown(end - tail, end)}", False

        pieces: Pieces = []
        position = 0
        for start, end in sorted(ranges):
            pieces += [gap(position, start, width * bool(pieces), width), (shown(start, end), True)]
            position = end
        return [*pieces, gap(position, len(self.content(where)), width, 0)]
