"""A conversation as it grows, from which every answer to "what fed this call?" is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from edgeprobe.graphs.passage_index import PassageIndex
from edgeprobe.graphs.places import Text, texts_of_message, texts_of_tool
from edgeprobe.graphs.value_index import ValueIndex
from edgeprobe.graphs.values import call_text
from edgeprobe.logs.trajectory import Call, Message, Rollout, Trajectory, context_of


@dataclass(frozen=True)
class NextCall:
    """A call that is about to be made, and so is not yet in the history.

    Attributes:
        number: Its number in the conversation, from 0.
        call: Its `name` and `arguments`.
        turn: The message that makes it, with the agent's words and any parallel calls.
    """

    number: int
    call: Call
    turn: Message


class History:
    """All that came before a call. Messages are only ever added, so none can see the future.

    Attributes:
        messages: The messages so far.
        calls: Their calls, by number.
        texts: Every string so far as a `Text`, in order, with the tools' descriptions first.
        outputs: The `Text` of each output, by the number of its call.
        users_last: The last `Text` that the user typed.
    """

    def __init__(
        self, tools: Sequence[dict[str, Any]] = (), rollout: Rollout | None = None
    ) -> None:
        self.tools = tuple(tools)
        # It says whose tokens the messages' `generated` ones are.
        self.rollout = rollout
        self.messages: list[Message] = []
        self.calls: list[Call] = []
        self.texts: list[Text] = [text for schema in tools for text in texts_of_tool(schema)]
        self.outputs: dict[int, Text] = {}
        self.users_last: Text | None = None
        self._context: list[int] = []
        self._latest_calls: dict[str, int] = {}
        # Each index catches up when it is next used, so a method pays only for what it needs.
        self._values, self._in_values = ValueIndex(), 0
        self._passages, self._in_passages = PassageIndex(), 0

    def add(self, message: Message) -> None:
        self.texts += texts_of_message(message, len(self.messages), len(self.calls))
        if message.answers is not None:
            self.outputs[message.answers] = self.texts[-1]
        if message.written_by == "user" and message.content:
            self.users_last = self.texts[-1]
        for number, call in enumerate(message.calls, len(self.calls)):
            self._latest_calls[call_text(call)] = number
        self.messages.append(message)
        self.calls += message.calls
        if message.restart:
            self._context = context_of(self.messages, len(self.messages))
        else:
            self._context.append(len(self.messages) - 1)

    def latest_like(self, call: Call) -> int | None:
        """Return the latest call with the same tool and arguments."""
        return self._latest_calls.get(call_text(call))

    def next_calls(self, message: Message) -> list[NextCall]:
        """Return the calls that this message would make, if it came next."""
        return [NextCall(k, call, message) for k, call in enumerate(message.calls, len(self.calls))]

    def context(self) -> list[int]:
        """Return the places of the messages that the agent now has."""
        return list(self._context)

    @property
    def values(self) -> ValueIndex:
        for text in self.texts[self._in_values :]:
            self._values.add(text)
            self._in_values += 1
        return self._values

    @property
    def passages(self) -> PassageIndex:
        for text in self.texts[self._in_passages :]:
            if text.message is not None and (kept := self.messages[text.message].restart):
                stays = {None, *kept.before, *kept.after}
                earlier = self.texts[: self._in_passages]
                self._passages.restart(old for old in earlier if old.message in stays)
            self._passages.add(text)
            self._in_passages += 1
        return self._passages


def replay(trajectory: Trajectory) -> Iterator[tuple[History, NextCall]]:
    """Yield each call with the history as it then was. It is one object, which goes on growing."""
    history = History(trajectory.tools, trajectory.rollout)
    for message in trajectory.messages:
        for call in history.next_calls(message):
            yield history, call
        history.add(message)
