"""Capture sites: which tokens' residuals stand for a call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.tokens import CallTokens, Layout, Span
from edgeprobe.store.layout import ARGUMENT_SITE, SHARD_KEYS
from edgeprobe.store.manifest import Manifest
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


def spans_to_read(calls: CallSpans, manifest: Manifest) -> CallSpans:
    """Return the calls' spans with all that the run stores besides, and nothing that it skips."""
    if not manifest.layouts_sha256:
        return {
            k: s | {"call-mean": replace(s["call-mean"], layout=None)} for k, s in calls.items()
        }
    outputs = _output_spans(calls)
    complete = {}
    for call, spans in calls.items():
        written = spans["call-mean"]
        assert written.layout
        rows = written.layout.rows
        complete[call] = spans | {
            "output": outputs[call],
            "arguments": Span(written.tokens[: rows[-1] + 1], int(rows[0])),
        }
        if manifest.has_edge_sites:
            for number, (first, after) in enumerate(written.layout.values.tolist()):
                complete[call][f"{ARGUMENT_SITE}/{number}"] = Span(written.tokens[:after], first)
    return complete


def _output_spans(calls: CallSpans) -> dict[int, Span]:
    """Return each call's output as the first later call sees it, or the call where none does."""
    outputs: dict[int, Span] = {}
    for call, spans in reversed(calls.items()):
        written = spans["call-mean"]
        assert written.layout
        earlier = written.layout.outputs
        outputs.setdefault(call, replace(written, layout=None))
        for source, (first, after) in enumerate(earlier.tolist(), call - len(earlier)):
            if after:
                outputs[source] = Span(written.tokens[:after], first)
    return outputs


def span_names(calls: CallSpans) -> list[tuple[int, str]]:
    """Return the call and the name of each span, in the order of `flatten`."""
    return [(call, name) for call, spans in calls.items() for name in spans]
