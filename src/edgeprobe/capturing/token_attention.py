"""One call's attention to every token of its context, which a capture only sums by output."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.spans import queries_in
from edgeprobe.errors import Untestable
from edgeprobe.models.attention_tap import AttentionTap, Rows
from edgeprobe.models.engine import Engine
from edgeprobe.models.tokens import Span


class _TokenTap(AttentionTap):
    """Keeps each key apart, and sums over the queries."""

    def reduce(self, parts: list[Rows], weights: Callable[[Rows], Tensor]) -> Tensor:
        keys = len(parts[-1].inside)
        sums = (weights(rows).sum(1, keepdim=True) for rows in parts)
        padded = [torch.nn.functional.pad(part, (0, keys - part.shape[2])) for part in sums]
        return torch.stack(padded).sum(0)


def token_attention(engine: Engine, span: Span) -> NDArray[np.float32]:
    """Return (heads, tokens): the mean attention from the span's argument values to each token."""
    assert span.layout
    plan, sums = plan_passes([span], engine.limits), []
    for segments in plan.passes:
        taps = [_TokenTap(queries_in(plan, s), s.low, len(engine.blocks)) for s in segments]
        engine.forward(segments, taps)
        sums += [tap.masses(0)[0].T for tap in taps if tap.queries]
    if not len(sums[0]):
        raise Untestable("This model has no attention whose weights can be read.")
    total = sum(np.pad(part, ((0, 0), (0, len(span.tokens) - part.shape[1]))) for part in sums)
    return np.asarray(total / len(span.layout.rows), np.float32)
