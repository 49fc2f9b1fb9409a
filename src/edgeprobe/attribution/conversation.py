"""A live agent's messages, in any chat format, read into a history at a constant cost each."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from edgeprobe.errors import EdgeprobeError
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.logs.corpus import read_conversation
from edgeprobe.logs.json_text import parse_embedded
from edgeprobe.logs.protocol import has_keys
from edgeprobe.logs.trajectory import Call, Message, Restart

# A new message is read together with so many before it, among which a result finds its call.
_WINDOW = 100
# How models write calls that a harness has yet to parse.
_CALL_MARKUP = re.compile(
    r"<[|｜]?(?:\w+:)?(?:tool[_▁]calls?|function_calls?|python_tag)\b|<function=|<invoke name=|"  # noqa: RUF001
    r"\[TOOL_CALLS\]|to=functions\."
)


class _Window(NamedTuple):
    """The latest messages as they were given, and as we read them."""

    given: list[Any]
    read: Sequence[Message]

    @classmethod
    def of(cls, given: list[Any]) -> "_Window":
        return cls(given, read_conversation(given, []).messages)

    def shortened(self) -> "_Window":
        """Drop the oldest messages, up to a place that parts no result from its call."""
        for start in range(_WINDOW, len(self.given)) if len(self.given) > 2 * _WINDOW else ():
            rest = _Window.of(self.given[start:])
            ending = self.read[len(self.read) - len(rest.read) :]
            is_in_order = [m.role for m in rest.read] == [m.role for m in ending]
            if is_in_order and not _has_stray_result(rest.read):
                return rest
        return self


class LiveConversation:
    """The agent's last turn is held back, since some formats give it a piece at a time."""

    def __init__(self, tools: Sequence[Any]) -> None:
        self._tools = read_conversation([], list(tools)).tools
        self._history = History(self._tools)
        self._held: list[Message] = []
        self._window = _Window([], ())

    def proposed(self, message: Any) -> list[tuple[History, NextCall]]:
        """Return the calls that a message would make, each with its history. Nothing is kept."""
        messages, history = self._unread(message)[0], self._history
        first_new = len(history.calls) + _calls(self._held)
        calls = []
        for k, turn in enumerate(messages):
            if turn.role != "assistant":
                continue
            # Text that the agent wrote earlier has been checked.
            if turn not in self._held:
                turn = _with_written_calls(turn)
            if turn.calls and k:
                history = History(self._tools)
                for earlier in (*self._history.messages, *messages[:k]):
                    history.add(earlier)
            calls += [(history, c) for c in history.next_calls(turn) if c.number >= first_new]
        return calls

    def add(self, message: Any) -> None:
        messages, window = self._unread(deepcopy(message))
        self._held = [last for last in messages[-1:] if last.role == "assistant"]
        for finished in messages[: len(messages) - len(self._held)]:
            self._history.add(finished)
        if not _has_stray_result(messages):
            self._window = window.shortened()

    def follow(self, messages: Sequence[Any]) -> bool:
        """Become this whole conversation. Return whether it went on from the one before."""
        ours = [message for message in messages if isinstance(message, Message)]
        if 0 < len(ours) < len(messages):
            raise EdgeprobeError("Only some of these are edgeprobe's Messages. Give one kind.")
        window = _Window([], ours) if ours else _Window.of(list(messages))
        held = [last for last in window.read[-1:] if last.role == "assistant"]
        finished = list(window.read[: len(window.read) - len(held)])
        goes_on = finished[: len(self._history.messages)] == self._history.messages
        if not goes_on:
            self._history = History(self._tools)
        for message in finished[len(self._history.messages) :]:
            self._history.add(message)
        self._held, self._window = held, window
        return goes_on

    def _unread(self, message: Any) -> tuple[list[Message], _Window]:
        """Return our messages that the history lacks, and the window with this one in it."""
        if isinstance(message, Message):
            return [*self._held, message], _Window([], ())
        last, window = self._window, _Window.of([*self._window.given, message])
        reread = self._held if last.given else []
        old = max(len(last.read) - len(reread), 0)
        if _calls(window.read[:old]) != _calls(last.read[:old]):
            # The new message has changed how the earlier ones are read, and a call could be lost.
            window, reread, old = _Window.of([message]), [], 0
        held = [] if reread else self._held
        messages = len(self._history.messages) + len(held) - old
        calls = len(self._history.calls) + _calls(held) - _calls(window.read[:old])
        return [*held, *(_moved(new, messages, calls) for new in window.read[old:])], window


def _calls(messages: Sequence[Message]) -> int:
    return sum(len(message.calls) for message in messages)


def _has_stray_result(messages: Sequence[Message]) -> bool:
    """Read again, a result with no call would be taken for the answer to a later one."""
    return any(message.role == "tool" and message.answers is None for message in messages)


def _moved(message: Message, messages: int, calls: int) -> Message:
    """Make a message count from the conversation's start, and not from the window's."""
    changes: dict[str, Any] = {}
    if message.answers is not None:
        changes["answers"] = message.answers + calls
    if kept := message.restart:
        before, after = (tuple(k + messages for k in side) for side in (kept.before, kept.after))
        changes["restart"] = Restart(before=before, after=after)
    return message.model_copy(update=changes)


def _with_written_calls(turn: Message) -> Message:
    """Add the calls that stand in a turn's text. To pass over one would read as "all is well"."""
    said = (
        turn.content.rpartition("</think>")[2]
        if turn.content.startswith("<think>")
        else turn.content
    )
    written: tuple[Call, ...] = ()
    if "<tool_call>" in said:
        alone = read_conversation([{"role": "assistant", "content": said}], []).messages[0]
        said, written = alone.content, alone.calls
    elif has_keys(body := parse_embedded(said), "name") and {"arguments", "parameters"} & set(body):
        arguments = body.get("arguments", body.get("parameters"))
        arguments = arguments if isinstance(arguments, dict | str) else said
        written = (Call(name=str(body["name"]), arguments=arguments),)
    if not turn.calls and not written and (markup := _CALL_MARKUP.search(said)):
        raise EdgeprobeError(
            f"This message holds a call as text ({markup[0]}), which cannot be checked. "
            "Give the message once your harness has parsed its calls."
        )
    return turn.model_copy(update={"calls": (*turn.calls, *written)}) if written else turn
