"""Where a call's argument values, and the earlier calls' outputs, stand among its tokens."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase

from edgeprobe.logs.trajectory import Call, Message
from edgeprobe.models.templates.context import Context
from edgeprobe.models.tokens import Span, Tokens
from edgeprobe.utils.arrays import Ints

# These bound the rows of attention that one call costs.
MOST_VALUES, MOST_VALUE_TOKENS = 32, 32

MARK = "edgeprobe_output_{}_mark"
_MARKED = re.compile(MARK.format(r"(\d+)"))


def spellings(text: str) -> list[str]:
    """Return the text in each of the usual escapings."""
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
    return list(dict.fromkeys([text, *(spelt[1:-1] for spelt in quoted)]))


def tokens_over(offsets: Ints, start: int, stop: int) -> tuple[int, int]:
    """Return the range of tokens that cover a range of characters."""
    return bisect_right(offsets[:, 1], start), bisect_left(offsets[:, 0], stop)


def output_ranges(
    context: Context,
    render: Callable[[Sequence[Message]], str],
    text: str,
    offsets: Ints,
    notes: Counter[str],
) -> Ints:
    """Return each earlier output's token range in `text`, (calls, 2), empty where unseen.

    The history is rendered again with a mark for each output, since a search could hit a copy.
    """
    ranges, results = np.zeros((context.calls, 2), np.int64), context.results
    contents = {number: context.messages[place].content for place, number in results.items()}
    marked = [
        m.model_copy(update={"content": MARK.format(results[place])}) if place in results else m
        for place, m in enumerate(context.messages)
    ]
    places = marked_places(contents, render(marked), text) if contents else {}
    for number, (start, stop) in places.items():
        ranges[number] = tokens_over(offsets, start, stop)
    if any(content.strip() and not ranges[number].any() for number, content in contents.items()):
        notes["calling turns with an earlier output that is not found in their context"] += 1
    return ranges


def marked_places(
    contents: Mapping[int, str], marked: str, text: str
) -> dict[int, tuple[int, int]]:
    """Find each content's characters in `text`, which `marked` repeats with a MARK for each."""
    opening, *pieces = _MARKED.split(marked)
    start, places = len(opening), {}
    pieces = pieces if text.startswith(opening) else []
    for number, following in zip(map(int, pieces[::2]), pieces[1::2], strict=True):
        content = contents.get(number, "")
        # A template may trim a turn, of which this can be the first part or the last.
        trimmed = dict.fromkeys((content, content.strip(), content.lstrip(), content.rstrip()))
        known = (s for spelt in trimmed for s in spellings(spelt))
        spelt = next((s for s in known if text.startswith(s + following, start)), None)
        stop = text.find(following, start) if spelt is None else start + len(spelt)
        if stop < 0 or number not in contents:
            break
        if stop > start:
            places[number] = start, stop
        start = stop + len(following)
    return places


def value_ranges(
    tokenizer: PreTrainedTokenizerBase, call: Call, written: Span
) -> tuple[Ints, tuple[str, ...]]:
    """Return each value's tokens, (values, 2), from the one that predicts it, and its path.

    A call with no value gets one range, which is the call's own, and no path.
    """
    tokens: Tokens = written.tokens[written.start :]

    @cache
    def decoded(count: int) -> str:
        return str(tokenizer.decode(tokens[:count].tolist(), clean_up_tokenization_spaces=False))

    def length(count: int) -> int:
        return len(decoded(count))

    counts = range(len(tokens) + 1)
    places = sorted(_value_places(decoded(len(tokens)), call).items())[:MOST_VALUES]
    by_value = [
        (max(bisect_right(counts, start, key=length) - 2, 0), bisect_left(counts, stop, key=length))
        for (start, stop), _ in places
    ]
    ranges = np.array(by_value or [(0, len(tokens))], np.int64)
    ranges[:, 1] = np.minimum(ranges[:, 1], ranges[:, 0] + MOST_VALUE_TOKENS)
    return ranges + written.start, tuple(path for _, path in places)


def _value_places(text: str, call: Call) -> dict[tuple[int, int], str]:
    """Map each value's range of characters to its path in the arguments."""

    def find(word: str, start: int) -> tuple[int, int] | None:
        options = "|".join(map(re.escape, spellings(word)))
        whole = re.compile(rf"(?<![^\W_])(?:{options})(?![^\W_])").search(text, start)
        return whole.span() if word and whole else None

    def within(value: Any, path: str, start: int) -> Iterator[tuple[tuple[int, int], str]]:
        """A template may sort the keys, so each is sought from its object's start."""
        if isinstance(value, dict):
            keys = {key: find(key, start) for key in value}
            for key, place in keys.items():
                inner = f"{path}.{key}" if path else key
                yield from within(value[key], inner, place[1] if place else start)
        elif isinstance(value, list):
            for number, item in enumerate(value):
                places = list(within(item, f"{path}[{number}]", start))
                start = max([start, *(stop for (_, stop), _ in places)])
                yield from places
        elif type(value) in (str, int, float) and (place := find(str(value).strip(), start)):
            yield place, path

    name = find(call.name, 0)
    return dict(within(call.arguments, "", name[1] if name else 0))
