"""One minimal pair under a forward hook: what a patch at the source call does further on."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeprobe.models.engine import Engine
from edgeprobe.models.hooks import Patch
from edgeprobe.models.replay import LowerBlocks
from edgeprobe.models.tokens import Span, Tokens, shared_length
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Floats

# A call that the model writes may be this much longer than the recorded one.
_SPARE_TOKENS = 32


@dataclass(frozen=True)
class Trace:
    # (L+1, d) at the target's call-end token.
    target: Floats
    # For each token of the donor's call, written in the target call's place.
    donor_nll: float
    # What the model writes greedily there, from the call's first token on.
    call: Tokens


def locate(source: Span, context: Tokens) -> int | None:
    """Find the source's call-end token in a later context, which may lay it out anew."""
    if shared_length(source.tokens, context) == len(source.tokens):
        return len(source.tokens)
    call = source.tokens[source.start :]

    def ends(tokens: Tokens) -> list[int]:
        if len(tokens) < len(call):
            return []
        starts = np.flatnonzero((sliding_window_view(tokens, len(call)) == call).all(axis=1))
        return [int(start) + len(call) for start in starts]

    # The same call may have been made before.
    later = ends(context)[len(ends(source.tokens)) - 1 :]
    return later[0] if later else None


class Tracer:
    """Every pass restarts at the patched token in the same chunks, so only the patch differs."""

    def __init__(
        self,
        engine: Engine,
        stops: set[int],
        context: Tokens,
        start: int,
        place: int,
        donor_call: Tokens,
        layers: Collection[int] = (),
    ) -> None:
        """Run the clean pass. `context` ends with the target call, which begins at `start`.

        A patch at one of `layers` is faster, as it skips the blocks below it.
        """
        self._engine, self._stops, self._place = engine, stops, place
        self._context, self._start, self._donor_call = context, start, donor_call
        engine.open(context[:place])
        engine.run(context[:place], logits=0)
        # No later pass rewrites this part's keys, since each begins with the call.
        self._before_call = context[: max(start - 1, place + 1)]
        self._lower = LowerBlocks(engine, layers if start - 1 > place else ())
        with self._lower.recording():
            self.source: Floats = engine.run(self._before_call, logits=0, read=[place]).residuals[0]
        reading = engine.run(context, logits=0, read=[len(context) - 1])
        nll = self._donor_nll(None)
        self._call = self._write(None)
        self._choices = self._choices_along(None)
        self.clean = Trace(reading.residuals[0], nll, self._call)

    def patched(self, layer: int, vectors: Floats) -> Trace:
        patch = Patch(np.array([self._place]), [layer], vectors[None, [layer]])
        if self._engine.limits.shares:
            with self._lower.skipped(layer):
                self._engine.run(self._before_call, logits=0, patch=patch)
        reading = self._engine.run(
            self._context, logits=0, read=[len(self._context) - 1], patch=patch
        )
        nll = self._donor_nll(patch)
        # If each greedy choice along the clean call stands, so does the call.
        stands = np.array_equal(self._choices_along(patch), self._choices)
        return Trace(reading.residuals[0], nll, self._call if stands else self._write(patch))

    def _donor_nll(self, patch: Patch | None) -> float:
        call = self._donor_call
        tokens = np.r_[self._context[: self._start], call[:-1]]
        chances = self._engine.run(tokens, logits=len(call), patch=patch).logits.log_softmax(-1)
        return -float(chances[range(len(call)), call.tolist()].mean())

    def _choices_along(self, patch: Patch | None) -> Sequence[int]:
        tokens = np.r_[self._context[: self._start], self._call[:-1]]
        logits = self._engine.run(tokens, logits=len(self._call) - 1, patch=patch).logits
        choices: list[int] = logits.argmax(-1).tolist()
        return choices

    def _write(self, patch: Patch | None) -> Tokens:
        opening, most = self._context[: self._start + 1], len(self._context) + _SPARE_TOKENS
        return self._engine.generate(opening, most, self._stops, patch)[self._start :]


def trace_donors(
    tracer: Tracer,
    layers: Sequence[int],
    donors: Sequence[Floats],
    own_layer: int,
    pool: Callable[[Floats], Floats],
) -> Tensors:
    """Run the clean pass, and then the donor's and the control's patch at each layer.

    `self_patch` is the largest change when the call gets its own vector back at `own_layer`.
    `pool` makes the probe's input from the target's residuals.
    """
    clean, by_layer = tracer.clean, {}
    for layer in sorted({*layers, own_layer}, reverse=True):
        if layer == own_layer:
            own = tracer.patched(layer, tracer.source)
        # A donor with the very same vector, as at layer 0, needs no pass of its own.
        patched = [
            clean
            if np.array_equal(vectors[layer], tracer.source[layer])
            else tracer.patched(layer, vectors)
            for vectors in donors
        ]
        by_layer[layer] = [*patched, clean][:2]
    traces = [clean, *(trace for layer in layers for trace in by_layer[layer])]
    changes = np.abs(own.target - clean.target).max(), abs(own.donor_nll - clean.donor_nll)
    return {
        "targets": pool(np.array([trace.target for trace in traces])),
        "donor_nll": np.array([trace.donor_nll for trace in traces]),
        "self_patch": np.array(max(changes), float),
        **{f"call {k}": trace.call for k, trace in enumerate(traces)},
    }
