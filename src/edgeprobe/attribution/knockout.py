"""The knock-out: how much less likely is a call that cannot attend to this passage?"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edgeprobe.attribution.ablation import NOTHING, attention_to, deleted, knocked_out
from edgeprobe.attribution.context import CallContext, Range
from edgeprobe.attribution.excerpt import excerpt
from edgeprobe.attribution.match import known_weights, shortlist, without_habits
from edgeprobe.attribution.reader import Reader
from edgeprobe.attribution.shown import (
    CALL_WIDTH,
    links_by_part,
    passage_ranges,
    short_context,
    texts_in_context,
)
from edgeprobe.graphs.history import History, NextCall
from edgeprobe.graphs.places import Link, Place
from edgeprobe.logs.trajectory import Call

# A context of so many tokens is read whole, and so many of its passages are tested.
_WHOLE_TOKENS, _WHOLE_PASSAGES = 768, 7
# No tokenizer needs more characters than this for a token, on average.
_CHARACTERS_A_TOKEN = 8
# The cache of a whole context is kept in pieces of this length.
_CHUNK_TOKENS = 256


class KnockOut:
    """Hide each passage of a shortlist from the call. The model never reads a long log.

    A link's score is the drop in log-probability of the tool's name, or of one argument.
    """

    def __init__(self, reader: Reader, notes: Counter[str]) -> None:
        self._reader, self._notes = reader, notes

    def __call__(self, history: History, call: NextCall) -> Iterator[Link]:
        weights = known_weights(history, call.call)
        places = [link.place for link in shortlist(history, call)]
        essential = without_habits(history, call.call)
        shown = excerpt(essential, weights, CALL_WIDTH)
        note = "long calls, of which the model read the best matching stretch of each argument"
        self._notes[note] += shown != essential
        if whole := self._whole_if_short(history, shown):
            engine, context = self._reader.engine, whole
            engine.open(context.tokens[: context.start], _CHUNK_TOKENS)
            ranges = self._most_attended(context, passage_ranges(history, context), places)
        else:
            engine = self._reader.scratch
            engine.forget()
            context, ranges = short_context(self._reader, history, shown, places, weights)
        ablations = [NOTHING, *(np.array([tokens]) for tokens in ranges.values())]
        # A recurrent cache cannot be masked, so its passages are deleted.
        ablate = knocked_out if engine.limits.shares else deleted
        if ranges:
            scores = ablate(engine, context.tokens, context.start, ablations)
            yield from links_by_part(context, list(ranges), scores[0] - scores[1:])

    def _whole_if_short(self, history: History, call: Call) -> CallContext | None:
        length = sum(len(text.content) for text in texts_in_context(history))
        if length > _WHOLE_TOKENS * _CHARACTERS_A_TOKEN:
            return None
        context = self._reader.whole_context(history, call)
        is_short = len(context.tokens) <= _WHOLE_TOKENS and self._reader.fits(context)
        return context if is_short else None

    def _most_attended(
        self, context: CallContext, ranges: Mapping[Place, Range], first: Sequence[Place]
    ) -> dict[Place, Range]:
        """Fill the shortlist with what the call attends to, which need share no word with it."""
        places, engine = list(ranges), self._reader.engine
        if len(places) > _WHOLE_PASSAGES and engine.limits.shares:
            paid = attention_to(engine, context.tokens, context.start, np.array([*ranges.values()]))
            places = [places[k] for k in np.argsort(-paid, kind="stable")]
        chosen = dict.fromkeys(place for place in (*first, *places) if place in ranges)
        return {place: ranges[place] for place in list(chosen)[:_WHOLE_PASSAGES]}
