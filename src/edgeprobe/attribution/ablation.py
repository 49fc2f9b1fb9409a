"""A call's log-probability with parts of its context hidden or deleted.

Each function takes the tokens up to the call's end, and the position of the call's first token.
An ablation is an (n, 2) array of token ranges.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.attention_tap import AttentionTap
from edgeprobe.models.engine import Engine
from edgeprobe.models.tokens import Segment, Tokens, shared_length
from edgeprobe.utils.arrays import Floats, Ints

NOTHING: Ints = np.empty((0, 2), np.int64)


def knocked_out(engine: Engine, tokens: Tokens, start: int, ablations: Sequence[Ints]) -> Floats:
    """Return log-probabilities, (ablations, call tokens), where the call cannot read the ranges.

    The context is run once. Only the call is run again, in as many copies a pass as fit.
    """
    low, scores = _run_context(engine, tokens, start), []
    copies = [Segment(tokens[:-1], low, hidden=ranges) for ranges in ablations]
    most = max(engine.limits.chunk_tokens // len(copies[0]), 1) if engine.limits.batches else 1
    for first in range(0, len(copies), most):
        batch = copies[first : first + most]
        logits = engine.forward(batch, logits=sum(map(len, batch))).logits
        scores += [_log_probabilities(part, tokens[start:]) for part in logits.chunk(len(batch))]
    return np.array(scores)


def deleted(engine: Engine, tokens: Tokens, start: int, ablations: Sequence[Ints]) -> Floats:
    """Return log-probabilities, (ablations, call tokens), with the ranges really cut out."""
    call, scores = tokens[start:], {}
    # Late cuts go first: each then finds all that comes before it still in the cache.
    for k in sorted(range(len(ablations)), key=lambda k: -ablations[k].min(initial=len(tokens))):
        kept = tokens[Segment(tokens, 0, hidden=ablations[k]).visible()]
        scores[k] = _log_probabilities(engine.run(kept[:-1], logits=len(call)).logits, call)
    return np.array([scores[k] for k in range(len(ablations))])


def attention_to(engine: Engine, tokens: Tokens, start: int, ranges: Ints) -> Floats:
    """Return, for each range, the most attention that one of the call's tokens pays it."""
    low = _run_context(engine, tokens, start)
    tap = AttentionTap({0: (np.arange(low, len(tokens) - 1), ranges)}, low, len(engine.blocks))
    engine.forward([Segment(tokens[:-1], low)], [tap])
    masses = tap.masses(0)
    # The square favours the few heads that look sharply at one place over the many that do not.
    peaks: Floats = np.square(masses).sum(axis=2).max(axis=0)
    return peaks


def _run_context(engine: Engine, tokens: Tokens, start: int) -> int:
    """Cache all before the token that predicts the call, and return that token's position."""
    if shared_length(engine.cached(), tokens) < start - 1:
        engine.run(tokens[: start - 1], logits=0)
    return start - 1


def _log_probabilities(logits: Tensor, tokens: Tokens) -> Floats:
    """Return each token's log-probability, given the (tokens, vocabulary) logits before it."""
    wanted = torch.tensor(tokens, device=logits.device).long()
    scores: Floats = -cross_entropy(logits.float(), wanted, reduction="none").cpu().numpy()
    if not np.isfinite(scores).all():
        raise EdgeprobeError("The model's logits are not finite. Try --dtype float32.")
    return scores
