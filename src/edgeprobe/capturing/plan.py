"""The prefix tree cut into forward passes.

In bfloat16, a token's vector depends on the shape of its pass. So the passes are fixed for the
whole corpus, and a resumed capture, a shard or a worker runs those of them that it needs.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from edgeprobe.capturing.tree import Branch, by_tokens, plan_branches
from edgeprobe.models.tokens import Layout, Pass, PassLimits, Segment, Span, Tokens, shared_length


@dataclass(frozen=True)
class Plan:
    passes: list[Pass]
    # The spans to read: how many tokens each has, and its layout.
    spans: dict[int, tuple[int, Layout | None]]

    @property
    def tokens(self) -> int:
        return sum(len(segment) for segments in self.passes for segment in segments)

    def only(self, wanted: Collection[int], cached: Tokens | None = None) -> "Plan":
        """Keep only the passes that these spans need, beyond the `cached` tokens."""
        passes: list[Pass] = []
        # How much of the current path the later segments rest on.
        needed = 0
        for segments in reversed(self.passes):
            kept = []
            for segment in reversed(segments):
                reads = tuple(read for read in segment.reads if read[0] in wanted)
                is_needed = bool(reads) or segment.low < needed
                needed = segment.low if is_needed else needed
                kept.append(Segment(segment.tokens, segment.low, reads, idle=not is_needed))
            passes += [kept[::-1]] if _busy([kept]) else []
        passes = passes[::-1] if cached is None else _past_cache(passes[::-1], cached)
        return Plan(passes, {index: self.spans[index] for index in wanted})

    def recut(self, limits: PassLimits) -> "Plan":
        passes = self._apart() if limits.keeps_apart else _cut(_busy(self.passes), limits)
        return replace(self, passes=passes)

    def _apart(self) -> list[Pass]:
        """Return one pass from the root for each distinct context."""
        contexts: dict[int, Tokens] = {}
        for segment in _busy(self.passes):
            # A span's last part comes last.
            contexts |= {index: segment.tokens[:stop] for index, _, stop in segment.reads}
        passes: list[Pass] = []
        for index in sorted(contexts, key=lambda index: by_tokens(contexts[index])):
            tokens = contexts[index]
            is_repeat = passes and np.array_equal(passes[-1][0].tokens, tokens)
            earlier = passes.pop()[0].reads if is_repeat else ()
            read = index, len(tokens) - self.spans[index][0], len(tokens)
            passes.append([Segment(tokens, 0, (*earlier, read))])
        return passes


def plan_passes(spans: Sequence[Span], limits: PassLimits, cached: Tokens | None = None) -> Plan:
    """Plan the forward passes that read these spans, reusing any `cached` tokens."""
    segments = [Segment(b.tokens, b.shared, tuple(b.reads)) for b in _branches(spans, limits)]
    passes = []
    if limits.shares and cached is not None:
        first = segments[0]
        if kept := min([shared_length(cached, first.tokens), *(a for _, a, _ in first.reads)]):
            passes = _cut([first.part(0, kept)], limits)
            segments[0] = first.part(kept, len(first.tokens))
    wanted = {k: (len(span.tokens) - span.start, span.layout) for k, span in enumerate(spans)}
    plan = Plan(passes + _cut(segments, limits), wanted)
    return plan.recut(limits) if limits.keeps_apart else plan


def _branches(spans: Sequence[Span], limits: PassLimits) -> list[Branch]:
    if limits.shares:
        return plan_branches(spans)[0]
    # A pass may serve a shorter context only if both fall on one side of the RoPE switch.
    switch, branches = limits.rope_switch or np.inf, []
    for side in (False, True):
        chosen = [k for k, span in enumerate(spans) if (len(span.tokens) > switch) == side]
        for branch in plan_branches([spans[k] for k in chosen], share=False)[0]:
            branch.reads = [(chosen[k], start, stop) for k, start, stop in branch.reads]
            branches.append(branch)
    return branches


def _cut(segments: list[Segment], limits: PassLimits) -> list[Pass]:
    if not limits.shares:
        return [[segment] for segment in segments]
    runs = [segments] if limits.batches else [[segment] for segment in segments]
    return [chunk for run in runs for chunk in _chunks(run, limits.chunk_tokens)]


def _chunks(segments: list[Segment], most: int) -> list[Pass]:
    """Split segments into passes of equal size, since a short last one would run slowly."""
    starts = np.cumsum([0, *map(len, segments)])
    count = -(-starts[-1] // most)
    bounds = np.arange(count + 1) * starts[-1] // count
    passes: list[Pass] = [[] for _ in range(count)]
    for start, stop in pairwise(np.union1d(starts, bounds).tolist()):
        k = np.searchsorted(starts, start, "right") - 1
        shift = segments[k].low - int(starts[k])
        own = np.searchsorted(bounds, start, "right") - 1
        passes[own].append(segments[k].part(start + shift, stop + shift))
    return passes


def _busy(passes: Iterable[Pass]) -> list[Segment]:
    return [segment for segments in passes for segment in segments if not segment.idle]


def _past_cache(passes: list[Pass], cached: Tokens) -> list[Pass]:
    """Drop the leading passes that would only recompute what the cache holds."""
    for number, (segments, following) in enumerate(pairwise(passes)):
        busy, needed = _busy([segments]), _busy([following])[0].low
        if (
            any(segment.reads for segment in busy)
            or shared_length(cached, busy[-1].tokens) < needed
        ):
            return passes[number:]
    return passes[-1:]
