"""Capture sites: which tokens' residuals stand for a call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.tokens import CallTokens, Layout, Span
from edgeprobe.store.layout import SHARD_KEYS
from edgeprobe.utils.text import name_of

# For each call's number, its spans by name.
CallSpans = dict[int, dict[str, Span]]


class Site(Protocol):
    """Where a call is read: a function from its tokens to the span whose residuals are averaged."""

    def __call__(self, call: CallTokens, /) -> Span: ...


def call_mean(call: CallTokens) -> Span:
    return Span(call.tokens[:-1], call.start, Layout(call.values, call.outputs))


BUILT_IN_SITES: dict[str, Site] = {
    "call-end": lambda call: Span(call.tokens, len(call.tokens) - 1),
    "decision": lambda call: Span(call.prompt, len(call.prompt) - 1),
    "call-mean": call_mean,
}


def site_spans(
    calls: Sequence[CallTokens], limit: int | None, own: Site | None = None
) -> CallSpans:
    """Return the spans of the calls whose contexts are within `limit` tokens."""
    by_call = {}
    for number, call in enumerate(calls):
        spans = {name: site(call) for name, site in BUILT_IN_SITES.items()}
        if own:
            span = own(call)
            if not (isinstance(span, Span) and 0 <= span.start < len(span.tokens)):
                raise EdgeprobeError(
                    f"The site {name_of(own)} gives no tokens for call {number}. Return "
                    "Span(tokens, start), with 0 <= start < len(tokens)."
                )
            spans[name_of(own, SHARD_KEYS)] = Span(
                np.asarray(span.tokens, np.int32), int(span.start)
            )
        if max(len(span.tokens) for span in spans.values()) <= (limit or np.inf):
            by_call[number] = spans
    return by_call


def flatten(calls: CallSpans) -> list[Span]:
    return [span for spans in calls.values() for span in spans.values()]


def with_relational_spans(calls: CallSpans) -> CallSpans:
    """Add each call's output, as the first later call sees it, and its arguments.

    Where no later call sees the output, the call itself stands in.
    """
    outputs, arguments = dict[int, Span](), dict[int, Span]()
    for call, spans in reversed(calls.items()):
        written = spans["call-mean"]
        assert written.layout
        rows, earlier = written.layout.rows, written.layout.outputs
        arguments[call] = Span(written.tokens[: rows[-1] + 1], int(rows[0]))
        outputs.setdefault(call, replace(written, layout=None))
        for source, (first, after) in enumerate(earlier.tolist(), call - len(earlier)):
            if after:
                outputs[source] = Span(written.tokens[:after], first)
    return {k: {**s, "output": outputs[k], "arguments": arguments[k]} for k, s in calls.items()}


def sites_alone(calls: CallSpans) -> CallSpans:
    return {k: s | {"call-mean": replace(s["call-mean"], layout=None)} for k, s in calls.items()}
