"""The slow reference: how much less likely is a call once a text is really deleted?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from edgeprobe.attribution.ablation import NOTHING, deleted
from edgeprobe.attribution.context import CallContext, Range
from edgeprobe.attribution.excerpt import excerpt
from edgeprobe.attribution.match import known_weights, shortlist
from edgeprobe.attribution.reader import Reader
from edgeprobe.attribution.shown import (
    CALL_WIDTH,
    links_by_part,
    passage_ranges,
    short_context,
    source_ranges,
)
from edgeprobe.graphs.history import History, NextCall, replay
from edgeprobe.graphs.places import Link, Place, Text
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.utils.arrays import Ints

# In characters. Each of a call's tokens needs a row of logits.
_CALL_WIDTH = 2000
_SEARCHED_SOURCES = 3


class LeaveOneOut:
    """Really delete each message of the whole context, and then each passage of the best three.

    It is the slow reference for `KnockOut`. Where the model cannot read the whole context, it
    deletes the passages of the short one.
    """

    def __init__(self, reader: Reader, notes: Counter[str]) -> None:
        self._reader, self._notes = reader, notes

    def __call__(self, history: History, call: NextCall) -> Iterator[Link]:
        weights = known_weights(history, call.call)
        shown = excerpt(call.call, weights, _CALL_WIDTH)
        context = self._reader.whole_context(history, shown)
        if not self._reader.fits(context):
            self._notes["calls beyond the model's context length (tested on a shortlist)"] += 1
            shown = excerpt(call.call, weights, CALL_WIDTH)
            places = [link.place for link in shortlist(history, call)]
            yield from self._delete(*short_context(self._reader, history, shown, places, weights))
            return
        messages = {
            text.place(): tokens for text, tokens in source_ranges(history, context).items()
        }
        drops: dict[Text, float] = defaultdict(float)
        for link in self._delete(context, messages):
            drops[link.place.source] += link.score
            yield link
        best = sorted(drops, key=lambda text: -drops[text])[:_SEARCHED_SOURCES]
        passages = passage_ranges(history, context).items()
        yield from self._delete(
            context, {p: tokens for p, tokens in passages if p.source in best and p not in messages}
        )

    def _delete(self, context: CallContext, ranges: Mapping[Place, Range]) -> Iterator[Link]:
        engine = self._reader.engine
        engine.open(context.tokens[: context.start])
        ablations = [NOTHING, *(np.array([tokens]) for tokens in ranges.values())]
        scores = deleted(engine, context.tokens, context.start, ablations)
        return links_by_part(context, list(ranges), scores[0] - scores[1:])


def drops_by_source(
    reader: Reader,
    trajectory: Trajectory,
    is_tested: Callable[[Text], bool],
    lengths: range = range(2**62),
) -> dict[tuple[int, Text], float]:
    """Return `LeaveOneOut`'s drops for a whole trajectory, by the call's number and the source.

    One source is deleted for all calls in turn, so that they share what follows it in the cache.
    Calls that the model cannot read, or whose contexts are not of these `lengths`, are left out.
    """
    contexts: dict[int, CallContext] = {}
    cuts: dict[Text, dict[int, Range]] = defaultdict(dict)
    for history, call in replay(trajectory):
        shown = excerpt(call.call, known_weights(history, call.call), _CALL_WIDTH)
        context = reader.whole_context(history, shown)
        if reader.fits(context) and len(context.tokens) in lengths:
            for text, tokens in source_ranges(history, context).items():
                if is_tested(text):
                    contexts[call.number], cuts[text][call.number] = context, tokens

    def score(call: int, cut: Ints) -> float:
        context = contexts[call]
        return float(deleted(reader.engine, context.tokens, context.start, [cut]).sum())

    wholes = {call: score(call, NOTHING) for call in contexts}
    return {
        (call, text): wholes[call] - score(call, np.array([tokens]))
        for text in reversed(cuts)
        for call, tokens in cuts[text].items()
    }
