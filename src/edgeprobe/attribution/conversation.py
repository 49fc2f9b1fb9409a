"""A live agent's messages, in any chat format, read into a history at a constant cost each."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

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


class LiveConversation:
    """The agent's last turn is held back, since some formats give it a piece at a time."""

    def __init__(self, tools: Sequence[Any]) -> None:
        self._tools = read_conversation([], list(tools)).tools
        self._history = History(self._tools)
        self._held: list[Message] = []
        # The latest messages as they were given, and how many of ours they make.
        self._window: list[Any] = []
        self._window_length = 0

    def proposed(self, message: Any) -> list[tuple[History, NextCall]]:
        """Return the calls that a message would make, each with its history. Nothing is kept."""
        messages, history = self._unread(message)[0], self._history
        first_new = len(history.calls) + sum(len(held.calls) for held in self._held)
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
        messages, length = self._unread(message)
        self._held = [last for last in messages[-1:] if last.role == "assistant"]
        for finished in messages[: len(messages) - len(self._held)]:
            self._history.add(finished)
        if isinstance(message, Message):
            self._window, self._window_length = [], 0
        elif not _has_stray_result(messages):
            self._window, self._window_length = [*self._window, deepcopy(message)], length
        if len(self._window) > 2 * _WINDOW:
            self._shorten_window()

    def _shorten_window(self) -> None:
        """Drop the oldest messages, up to a place that parts no result from its call."""
        roles = [message.role for message in read_conversation(self._window, []).messages]
        for start in range(_WINDOW, len(self._window)):
            read = read_conversation(self._window[start:], []).messages
            is_in_order = [message.role for message in read] == roles[len(roles) - len(read) :]
            if is_in_order and not _has_stray_result(read):
                self._window, self._window_length = self._window[start:], len(read)
                return

    def _unread(self, message: Any) -> tuple[list[Message], int]:
        """Return our messages that the history lacks, and how many the window then makes."""
        if isinstance(message, Message):
            return [*self._held, message], 0
        read = read_conversation([*self._window, message], []).messages
        reread = self._held if self._window else []
        old = max(self._window_length - len(reread), 0)
        before = [*self._history.messages, *(self._held if not reread else ())]
        calls = sum(len(m.calls) for m in before) - sum(len(m.calls) for m in read[:old])
        moved = [_moved(new, len(before) - old, calls) for new in read[old:]]
        return [*before[len(self._history.messages) :], *moved], len(read)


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
