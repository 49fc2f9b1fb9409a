"""Reading a model's residual stream over a prefix tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from edgeprobe.capturing.plan import Plan
from edgeprobe.models.attention import UnusualAttention
from edgeprobe.models.attention_tap import AttentionTap, summarise
from edgeprobe.models.engine import Engine
from edgeprobe.models.tokens import Segment
from edgeprobe.utils.arrays import Ints
from edgeprobe.utils.progress import Advance, log, silent

_FEWEST_TOKENS = 32


@dataclass(frozen=True)
class SpanValues:
    # (L+1, d)
    vectors: NDArray[np.float32]
    # For a span with a layout: (outputs, heads, statistics), and how many heads each block has.
    attention: NDArray[np.float32] | None = None
    heads: tuple[int, ...] = ()


def read_spans(
    engine: Engine, plan: Plan, advance: Advance = silent
) -> Iterator[tuple[int, SpanValues]]:
    """Yield each span's index and values as soon as they are complete."""
    unread = set(plan.spans)
    while unread:
        limits = engine.reduced_limits or engine.limits
        current = plan.recut(limits) if engine.reduced_limits or limits.keeps_apart else plan
        try:
            for index, read in _read(engine, current.only(unread, engine.cached()), advance):
                unread.remove(index)
                yield index, read
        except UnusualAttention:
            log.warning("This model's attention turns sparse, so each context gets a full pass")
        except torch.OutOfMemoryError:
            tokens = limits.chunk_tokens // 2
            if not engine.limits.shares or tokens < _FEWEST_TOKENS:
                raise
            log.warning("The GPU ran out of memory; going on with %s tokens a pass", tokens)
            engine.reduced_limits = replace(engine.limits, chunk_tokens=tokens)
            engine.forget()


def _read(engine: Engine, plan: Plan, advance: Advance) -> Iterator[tuple[int, SpanValues]]:
    unread = {index: length for index, (length, _) in plan.spans.items()}
    sums: dict[int, NDArray[np.float32]] = {}
    seen: dict[int, list[AttentionTap]] = {}
    for segments in plan.passes:
        taps = [
            AttentionTap(queries_in(plan, segment), segment.low, len(engine.blocks))
            for segment in segments
        ]
        totals = engine.forward(segments, taps).residuals
        advance(sum(map(len, segments)))
        for tap in taps:
            for index in tap.queries:
                seen.setdefault(index, []).append(tap)
        reads = (read for segment in segments for read in segment.reads)
        for (index, start, stop), total in zip(reads, totals, strict=True):
            sums[index] = sums.get(index, 0) + total
            unread[index] -= stop - start
            if not unread[index]:
                length, layout = plan.spans[index]
                read = SpanValues(sums.pop(index) / np.float32(length))
                if layout:
                    parts = seen.pop(index)
                    masses = np.vstack([tap.masses(index) for tap in parts])
                    read = SpanValues(read.vectors, summarise(layout, masses), parts[0].heads)
                yield index, read


def queries_in(plan: Plan, segment: Segment) -> dict[int, tuple[Ints, Ints]]:
    """Return the positions of each span's argument values here, and its outputs' ranges."""
    queries = {}
    for index, start, stop in segment.reads:
        if layout := plan.spans[index][1]:
            rows = layout.rows[(layout.rows >= start) & (layout.rows < stop)]
            if len(rows):
                queries[index] = rows, layout.outputs
    return queries
