"""The prefix tree cut into forward passes.

In bfloat16, a token's vector depends on the shape of its pass. So the passes are fixed for the
whole corpus, and a resumed capture, a shard or a worker runs those of them that it needs.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgeprobe.capture.tree import Branch, Layout, Span, plan_branches, shared_length


@dataclass(frozen=True)
class Pace:
    """How a model can be run."""

    # Whether its cache can be cut back. If not, each branch is one pass from the root.
    shares: bool
    # Whether one pass can hold several branches.
    batches: bool
    chunk_tokens: int
    rope_switch: int | None = None


@dataclass(frozen=True)
class Piece:
    """The positions of a branch from `low` to the end of `tokens`."""

    tokens: NDArray[np.int32]
    low: int
    # (span index, start, stop)
    reads: tuple[tuple[int, int, int], ...] = ()
    # An idle piece is only there to keep its pass's shape.
    idle: bool = False

    def __len__(self) -> int:
        return len(self.tokens) - self.low

    def part(self, low: int, high: int) -> "Piece":
        reads = ((k, max(a, low), min(b, high)) for k, a, b in self.reads if a < high and b > low)
        return Piece(self.tokens[:high], low, tuple(reads))


Pass = list[Piece]


@dataclass(frozen=True)
class Plan:
    passes: list[Pass]
    # The spans to read: how many tokens each has, and its layout.
    spans: dict[int, tuple[int, Layout | None]]

    @property
    def tokens(self) -> int:
        return sum(len(piece) for pieces in self.passes for piece in pieces)

    def only(self, wanted: Collection[int], cached: NDArray[np.int32] | None = None) -> "Plan":
        """What these spans need, beyond the path that is `cached`."""
        passes: list[Pass] = []
        # How much of the current path the later pieces rest on.
        needed = 0
        for pieces in reversed(self.passes):
            kept = []
            for piece in reversed(pieces):
                reads = tuple(read for read in piece.reads if read[0] in wanted)
                is_needed = bool(reads) or piece.low < needed
                needed = piece.low if is_needed else needed
                kept.append(Piece(piece.tokens, piece.low, reads, idle=not is_needed))
            passes += [kept[::-1]] if _busy([kept]) else []
        passes = passes[::-1] if cached is None else _past_cache(passes[::-1], cached)
        return Plan(passes, {index: self.spans[index] for index in wanted})

    def recut(self, pace: Pace) -> "Plan":
        return replace(self, passes=_cut(_busy(self.passes), pace))


def plan_passes(spans: Sequence[Span], pace: Pace, cached: NDArray[np.int32] | None = None) -> Plan:
    """With `cached`, a pass begins right where that path ends or a span is first read."""
    pieces = [Piece(b.tokens, b.shared, tuple(b.reads)) for b in _branches(spans, pace)]
    passes = []
    if pace.shares and cached is not None:
        first = pieces[0]
        if kept := min([shared_length(cached, first.tokens), *(a for _, a, _ in first.reads)]):
            passes = _cut([first.part(0, kept)], pace)
            pieces[0] = first.part(kept, len(first.tokens))
    wanted = {k: (len(span.tokens) - span.start, span.layout) for k, span in enumerate(spans)}
    return Plan(passes + _cut(pieces, pace), wanted)


def _branches(spans: Sequence[Span], pace: Pace) -> list[Branch]:
    if pace.shares:
        return plan_branches(spans)[0]
    # A pass may serve a shorter context only if both fall on one side of the RoPE switch.
    switch, branches = pace.rope_switch or np.inf, []
    for side in (False, True):
        chosen = [k for k, span in enumerate(spans) if (len(span.tokens) > switch) == side]
        for branch in plan_branches([spans[k] for k in chosen], share=False)[0]:
            branch.reads = [(chosen[k], start, stop) for k, start, stop in branch.reads]
            branches.append(branch)
    return branches


def _cut(pieces: list[Piece], pace: Pace) -> list[Pass]:
    if not pace.shares:
        return [[piece] for piece in pieces]
    runs = [pieces] if pace.batches else [[piece] for piece in pieces]
    return [chunk for run in runs for chunk in _chunks(run, pace.chunk_tokens)]


def _chunks(pieces: list[Piece], most: int) -> list[Pass]:
    """Of equal size: a short last one would run far below the machine's speed."""
    starts = np.cumsum([0, *map(len, pieces)])
    count = -(-starts[-1] // most)
    bounds = np.arange(count + 1) * starts[-1] // count
    passes: list[Pass] = [[] for _ in range(count)]
    for start, stop in pairwise(np.union1d(starts, bounds).tolist()):
        k = np.searchsorted(starts, start, "right") - 1
        shift = pieces[k].low - int(starts[k])
        own = np.searchsorted(bounds, start, "right") - 1
        passes[own].append(pieces[k].part(start + shift, stop + shift))
    return passes


def _busy(passes: Iterable[Pass]) -> list[Piece]:
    return [piece for pieces in passes for piece in pieces if not piece.idle]


def _past_cache(passes: list[Pass], cached: NDArray[np.int32]) -> list[Pass]:
    """Without the leading passes that would only make again what the cache holds."""
    for number, (pieces, following) in enumerate(pairwise(passes)):
        busy, needed = _busy([pieces]), _busy([following])[0].low
        if any(piece.reads for piece in busy) or shared_length(cached, busy[-1].tokens) < needed:
            return passes[number:]
    return passes[-1:]
