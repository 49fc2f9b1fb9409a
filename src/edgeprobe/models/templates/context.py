"""The messages that an agent had at a turn, as a conversation of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from edgeprobe.logs.trajectory import Message, context_of


@dataclass(frozen=True)
class Context:
    # Their calls are numbered from 0. A result whose call is not among them answers nothing.
    messages: Sequence[Message]
    # For each result's place in `messages`, its call's number in the whole trajectory.
    results: dict[int, int]
    # How many calls the whole trajectory has before this turn.
    calls: int


def context_at(messages: Sequence[Message], turn: int) -> Context:
    places = context_of(messages, turn)
    answers = (messages[place].answers for place in places)
    return Context(
        excerpt(messages, places),
        {k: number for k, number in enumerate(answers) if number is not None},
        sum(len(message.calls) for message in messages[:turn]),
    )


def excerpt(messages: Sequence[Message], places: Sequence[int]) -> list[Message]:
    """Return the messages at these places, with their calls numbered anew, for a template."""
    first_calls = list(accumulate((len(message.calls) for message in messages), initial=0))
    numbers: dict[int, int] = {}
    chosen = []
    for place in places:
        message = messages[place]
        if message.answers is not None and numbers.get(message.answers) != message.answers:
            message = message.model_copy(update={"answers": numbers.get(message.answers)})
        for number in range(first_calls[place], first_calls[place + 1]):
            numbers[number] = len(numbers)
        chosen.append(message)
    return chosen


def calling_turns_by_context(messages: Sequence[Message]) -> list[list[int]]:
    """Group the turns that make calls, so that within a group each context extends the last."""
    restarts = list(accumulate((bool(message.restart) for message in messages), initial=0))
    turns = (turn for turn, message in enumerate(messages) if message.calls)
    return [list(group) for _, group in groupby(turns, restarts.__getitem__)]
