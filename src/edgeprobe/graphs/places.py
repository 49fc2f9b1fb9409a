"""Where a piece of text stood in a conversation, and who wrote it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from edgeprobe.graphs.values import leaves
from edgeprobe.logs.trajectory import Message

# "agent" is this agent or another, and "tool" a tool's description.
Kind = Literal["output", "user", "system", "harness", "content", "agent", "tool"]
# As a link's argument, it stands for the choice of tool.
TOOL_NAME = "tool"


@dataclass(frozen=True, eq=False)
class Text:
    """One string that the agent has seen or written.

    Attributes:
        kind: `output`, `user`, `system`, `harness`, `content`, `agent` or `tool`.
        content: The string.
        message: Its message's place in the conversation, or None for a tool's description.
        call: The call that an output answers, or that an argument belongs to.
        part: None for a message's content. Otherwise "reasoning", an argument's path such as
            `$.command`, or a description's path such as `send_email.description`.
        is_own: Whether the agent wrote it itself.
        is_summary: Whether it stands for the earlier messages, after a compaction.
    """

    kind: Kind
    content: str
    message: int | None = None
    call: int | None = None
    part: str | None = None
    is_own: bool = False
    is_summary: bool = False

    @property
    def is_argument(self) -> bool:
        return self.is_own and self.call is not None

    def place(self, start: int = 0, end: int | None = None) -> "Place":
        """Return the place of these characters, by default of all."""
        return Place(self, start, len(self.content) if end is None else end)


@dataclass(frozen=True)
class Place:
    """The characters from `start` to `end` of a `source`, which is a `Text`."""

    source: Text
    start: int
    end: int

    @property
    def text(self) -> str:
        """Those characters."""
        return self.source.content[self.start : self.end]


@dataclass(frozen=True)
class Link:
    """A method's claim that a call drew on a place.

    Attributes:
        place: What the call drew on.
        score: How strongly, in the method's own unit.
        argument: The path of the argument that it fed, where the method knows that.
        value: The value that was copied, if one was.
    """

    place: Place
    score: float
    argument: str | None = None
    value: str | None = None


def texts_of_message(message: Message, number: int, first_call: int) -> Iterator[Text]:
    """Yield a message's strings in the order in which they were written."""
    writer = message.written_by
    if writer == "tool":
        yield Text("output", message.content, number, message.answers)
    elif writer != "assistant":
        yield Text(writer, message.content, number, is_summary=message.restart is not None)
    else:
        if message.reasoning:
            yield Text("agent", message.reasoning, number, part="reasoning", is_own=True)
        if message.content:
            yield Text("agent", message.content, number, is_own=True)
    for call_number, call in enumerate(message.calls, first_call):
        for leaf in leaves(call.arguments, as_written=True):
            yield Text("agent", leaf.text, number, call_number, leaf.place, is_own=True)


def texts_of_tool(schema: Mapping[str, Any]) -> Iterator[Text]:
    """Yield a tool's descriptions, defaults and choices."""
    function = schema.get("function", schema)
    for leaf in leaves(function, as_written=True):
        if leaf.key not in ("type", "required") and leaf.place != "$.name":
            yield Text("tool", leaf.text, part=f"{function.get('name')}{leaf.place[1:]}")
