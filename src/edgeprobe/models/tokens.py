"""Ranges of tokens: what is read from a context, and what one forward pass runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgeprobe.utils.arrays import Bools, Ints

Tokens = NDArray[np.int32]


@dataclass(frozen=True)
class Layout:
    """Where a call's argument values and the earlier outputs are, as (n, 2) token ranges."""

    values: Ints
    # One for each earlier call of the trajectory, empty where this call cannot see its output.
    outputs: Ints

    @cached_property
    def rows(self) -> Ints:
        """The positions of the values' tokens."""
        return np.unique(np.concatenate([np.arange(*ends) for ends in self.values]))


@dataclass(frozen=True)
class Span:
    """Tokens whose residuals are averaged: `tokens[start:]`, read in the context `tokens`.

    `Span(call.tokens[: k + 1], k)` is the one token at position k.
    """

    tokens: Tokens
    start: int
    # With a layout, the attention from its values to its outputs is read as well.
    layout: Layout | None = None


@dataclass(frozen=True)
class CallTokens:
    """One call as the model reads it, from which a capture site chooses its tokens.

    Attributes:
        tokens: The ids of the context, the call, and the one token that follows the call.
        start: The position of the call's first token.
        prompt: The ids up to where the assistant's turn begins.
        values: (values, 2) ranges of the argument values, each from the token that predicts it.
        outputs: (earlier calls, 2) ranges of the earlier outputs, empty where one is not seen.
        value_names: Each value's path in the arguments, such as `items[0].id`. It is empty for a
            call with no value, whose one range is then the whole call.
    """

    tokens: Tokens
    start: int
    prompt: Tokens
    values: Ints
    outputs: Ints
    value_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Segment:
    """The tokens of a context from position `low` on, to be run on a cache of the earlier ones."""

    tokens: Tokens
    low: int
    # The ranges whose residuals are summed, each as (span index, start, stop).
    reads: tuple[tuple[int, int, int], ...] = ()
    # An idle segment is only there to keep its pass's shape.
    idle: bool = False
    # Ranges of earlier tokens, as (n, 2), that these tokens cannot attend to.
    hidden: Ints | None = None

    def __len__(self) -> int:
        return len(self.tokens) - self.low

    def visible(self) -> Bools:
        """Return which of the context's tokens are not hidden."""
        visible = np.ones(len(self.tokens), bool)
        for start, stop in () if self.hidden is None else self.hidden:
            visible[start:stop] = False
        return visible

    def part(self, low: int, high: int) -> "Segment":
        reads = ((k, max(a, low), min(b, high)) for k, a, b in self.reads if a < high and b > low)
        return Segment(self.tokens[:high], low, tuple(reads))


Pass = list[Segment]


@dataclass(frozen=True)
class PassLimits:
    """What one forward pass of a model may hold."""

    # Whether its cache can be cut back. If not, each branch is one pass from the root.
    shares: bool
    # Whether one pass can hold several branches.
    batches: bool
    chunk_tokens: int
    rope_switch: int | None = None
    # Whether each context needs a pass of its own, since later tokens may change earlier ones.
    keeps_apart: bool = False


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differs = a[:length] != b[:length]
    return int(differs.argmax()) if differs.any() else length
