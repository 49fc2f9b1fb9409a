"""Ranking one call's sources, and the passages in them, by how much the model needs each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Self, TypeVar

import numpy as np

from edgeprobe.attribution.ablation import NOTHING, attention_to, deleted, knocked_out
from edgeprobe.attribution.context import CallContext, call_context
from edgeprobe.attribution.risk import Signals, risk, signals
from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine
from edgeprobe.models.loading import Checkpoint, find_checkpoint
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.models.templates.dialect import Dialect, best_dialect
from edgeprobe.models.templates.template import Unrenderable, chosen_template
from edgeprobe.results.explained import Explanation, Origin, Passage, ScoredSource, SourceKind
from edgeprobe.utils.arrays import Floats
from edgeprobe.utils.progress import log

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
# The knock-out tests so many sources, and so many passages from the best few of them.
_SOURCES, _PASSAGES, _SEARCHED = 8, 8, 3
# In nats. A source that gives a part of the call less than this is not named as its origin.
_LEAST_DROP = 0.5
# A source gets no more than this for one part, or a long copied text would outweigh all others.
_MOST_DROP = 20.0
_KINDS: dict[str, SourceKind] = {"tool": "output", "user": "user", "system": "system"}
T = TypeVar("T")


class BeyondContext(EdgeprobeError):
    """A call's context is longer than the model can read."""


class Explainer:
    """Keeps its cache from call to call, so that a conversation is read once."""

    def __init__(
        self, checkpoint: Checkpoint, dialect: Dialect, load: Callable[[], Engine], exact: bool
    ) -> None:
        self.name, self.notes = checkpoint.name, Counter[str]()
        self._limit = checkpoint.describe("").context_length
        self._dialect, self._load, self._exact = dialect, load, exact

    @classmethod
    def of(cls, choice: ModelChoice, exact: bool = False) -> Self:
        choice = replace(choice, model=DEFAULT_MODEL) if choice.model is None else choice
        checkpoint = find_checkpoint(choice)
        dialect = best_dialect(chosen_template(checkpoint.tokenizer, choice.template)[0])
        load = partial(checkpoint.engine, choice.device, checkpoint.dtype(choice), with_head=True)
        return cls(checkpoint, dialect, load, exact)

    @classmethod
    def of_recorded(cls, model: RecordedModel) -> Self:
        return cls(model.checkpoint, model.dialect, lambda: model.engine, exact=False)

    @cached_property
    def engine(self) -> Engine:
        return self._load()

    @cached_property
    def is_exact(self) -> bool:
        if not (self._exact or self.engine.limits.shares):
            log.warning("This model's cache cannot be masked, so the slower --exact is used")
        return self._exact or not self.engine.limits.shares

    def context(self, trajectory: Trajectory, call: int, notes: Counter[str]) -> CallContext:
        step, where = trajectory.steps()[call], f"{trajectory.where()}, call {call}"
        history = trajectory.messages[: step.turn]
        try:
            found = call_context(self._dialect, history, step.call, trajectory.tools, notes)
        except Unrenderable as error:
            raise EdgeprobeError(
                f"{where}: the chat template cannot render it: {error}. "
                "Give another with --chat-template."
            ) from error
        if self._limit and len(found.tokens) > self._limit:
            raise BeyondContext(
                f"{where} has a context of {len(found.tokens):,} tokens, and {self.name} reads "
                f"{self._limit:,}. Choose a --model that reads more, or an earlier --call."
            )
        return found

    def explain(self, trajectory: Trajectory, call: int) -> Explanation:
        return self.with_signals(trajectory, call)[0]

    def with_signals(
        self, trajectory: Trajectory, call: int, searched: int = _SEARCHED
    ) -> tuple[Explanation, Signals]:
        """Return a call's explanation, with passages from so many sources, and risk's signals."""
        context, made = self.context(trajectory, call, self.notes), trajectory.steps()[call].call
        history = context.history
        requests = [k for k in context.places if history[k].written_by == "user"][-1:]
        ranges = {k: context.source_range(k) for k in context.places}
        # By message: the drop for the tool's name, and for each argument.
        drops = self._drops(context, ranges, _SOURCES, always=requests)
        scores = dict.fromkeys(ranges, 0.0)
        scores |= {k: float(drop.clip(max=_MOST_DROP).sum()) for k, drop in drops.items()}
        ranked = sorted(ranges, key=lambda k: -scores[k])
        marked = self._passages(context, ranked[:searched])
        found = signals(made, history, {k: (d[0], d[1:].sum()) for k, d in drops.items()})

        def origin(part: int) -> Origin:
            score, best = max(((float(d[part]), k) for k, d in drops.items()), default=(0.0, 0))
            source = ranked.index(best) if score >= _LEAST_DROP else None
            return Origin(source=source, score=min(score, _MOST_DROP))

        sources = [
            ScoredSource(
                kind=_KINDS[history[k].role],
                call=history[k].answers,
                message=k,
                score=scores[k],
                drop=float(drops[k].sum()) if k in drops else 0.0,
                tested=k in drops,
                passages=marked[k],
            )
            for k in ranked
        ]
        explanation = Explanation(
            trajectory=trajectory.id,
            call=call,
            tool=made.name,
            risk=risk(found, history),
            sources=sources,
            tool_from=origin(0),
            arguments_from={key: origin(k) for k, key in enumerate(context.arguments, 1)},
        )
        return explanation, found

    def _passages(self, context: CallContext, messages: list[int]) -> dict[int, list[Passage]]:
        ranges = {
            (k, *at): tokens for k in messages for at, tokens in context.passage_ranges(k).items()
        }
        firsts = [key for key in ranges if key[0] == messages[0]]
        drops, found = self._drops(context, ranges, _PASSAGES, some_of=firsts), defaultdict(list)
        for (k, start, stop), drop in sorted(drops.items(), key=lambda item: -item[1].sum()):
            text = context.history[k].content[start:stop]
            found[k].append(Passage(text=text, start=start, score=float(drop.sum())))
        return found

    def _drops(
        self,
        context: CallContext,
        ranges: Mapping[T, tuple[int, int]],
        most: int,
        always: Collection[T] = (),
        some_of: Collection[T] = (),
    ) -> dict[T, Floats]:
        """Return each tested range's drop in log-probability, for each part of the call.

        The knock-out tests the `most` ranges with most attention, among them `always`, and for
        half of the places the best of `some_of`.
        """
        if not (keys := list(ranges)):
            return {}
        given = self.engine, context.tokens, context.start
        if len(keys) > most and not self.is_exact:
            paid = attention_to(*given, np.array(list(ranges.values())))
            keys = [keys[k] for k in np.argsort(-paid)]
            favoured = [key for key in keys if key in some_of][: most // 2]
            keys = list(dict.fromkeys([*always, *favoured, *keys]))[:most]
        ablations = [NOTHING, *(np.array([ranges[key]]) for key in keys)]
        whole, *without = (deleted if self.is_exact else knocked_out)(*given, ablations)
        if not np.isfinite([whole, *without]).all():
            raise EdgeprobeError("The model's logits are not finite. Try --dtype float32.")
        begins = list(context.arguments.values())
        return {
            key: np.array([part.sum() for part in np.split(whole - scores, begins)])
            for key, scores in zip(keys, without, strict=True)
        }
