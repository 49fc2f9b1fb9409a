"""What the model is shown of a history, and which tokens stand for each place in it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edgeprobe.attribution.context import CallContext, Range
from edgeprobe.attribution.excerpt import densest
from edgeprobe.attribution.reader import Reader
from edgeprobe.graphs.history import History
from edgeprobe.graphs.passages import plain
from edgeprobe.graphs.places import TOOL_NAME, Link, Place, Text
from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.utils.arrays import Floats

# In characters: a call's values, and a passage, as the model reads them in a short context.
CALL_WIDTH, _PASSAGE_WIDTH = 100, 120
_NAMED_TOOLS = 4


def texts_in_context(history: History) -> list[Text]:
    messages = {None, *history.context()}
    return [text for text in history.texts if text.message in messages]


def source_ranges(history: History, whole: CallContext) -> dict[Text, Range]:
    """Return the tokens of each message's content, and of each description of a tool."""
    numbers = history.context()
    contents = {numbers[k]: tokens for k, tokens in whole.message_ranges().items()}
    ranges = {}
    for text in texts_in_context(history):
        if text.message is None and (tokens := whole.passage_range(text.content, None)):
            ranges[text] = tokens
        elif text.part is None and text.message in contents:
            ranges[text] = contents[text.message]
    return ranges


def passage_ranges(history: History, whole: CallContext) -> dict[Place, Range]:
    """Return the tokens of the passages of those texts."""
    positions = {message: k for k, message in enumerate(history.context())}
    ranges = {}
    for text in source_ranges(history, whole):
        message = None if text.message is None else positions[text.message]
        for place in history.passages.of(text).values():
            if tokens := whole.passage_range(place.text, message, place.start):
                ranges[place] = tokens
    return ranges


def short_context(
    reader: Reader,
    history: History,
    call: Call,
    places: Sequence[Place],
    weights: Mapping[str, float],
) -> tuple[CallContext, dict[Place, Range]]:
    """Put the passages in one message, the user's last, and return it with their tokens."""
    ordered = sorted(
        places, key=lambda p: (p.source.kind == "user", p.source.message or 0, p.start)
    )
    lines = [densest(plain(place.text), weights, _PASSAGE_WIDTH) for place in ordered]
    message = Message(role="user", content="\n".join(lines))
    context = reader.context([_tools_prompt(history), message], call)
    if places and not reader.fits(context):
        return short_context(reader, history, call, places[:-1], weights)
    starts = np.cumsum([0, *(len(line) + 1 for line in lines)]).tolist()
    ranges = (context.passage_range(line, 1, at) for line, at in zip(lines, starts, strict=False))
    return context, {place: r for place, r in zip(ordered, ranges, strict=True) if r}


def _tools_prompt(history: History) -> Message:
    """Name the tools that were used last, so that their names are no surprise."""
    names = list(dict.fromkeys(call.name for call in reversed(history.calls[-50:])))
    listed = f", such as {', '.join(sorted(names[:_NAMED_TOOLS]))}" if names else ""
    return Message(role="system", content=f"Use tools{listed}.")


def links_by_part(context: CallContext, places: Sequence[Place], drops: Floats) -> Iterator[Link]:
    """Sum the drops, (places, call tokens), over the tool's name and over each argument."""
    parts = [TOOL_NAME, *(f"$.{key}" for key in context.arguments)]
    for place, own in zip(places, drops, strict=True):
        for part, tokens in zip(parts, np.split(own, [*context.arguments.values()]), strict=True):
            yield Link(place, float(tokens.sum()), part)
