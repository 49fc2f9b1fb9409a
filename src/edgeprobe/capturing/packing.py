"""The calls' spans as files of a run folder, and back."""

import json
from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from edgeprobe.capturing.sites import CallSpans, flatten
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.models.tokens import CallTokens, Layout, Span
from edgeprobe.store.folder import RunFolder


def pack_tokens(calls: CallSpans, total: int, sites: int) -> bytes:
    """Serialise each branch's tokens once, and each site as (offset, start, stop)."""
    spans = flatten(calls)
    branches, branch_of = plan_branches(spans)
    offsets = np.cumsum([0, *(len(branch.tokens) for branch in branches)])
    table = np.zeros((total, sites, 3), dtype=np.int64)
    rows = [
        (offsets[branch], s.start, len(s.tokens))
        for s, branch in zip(spans, branch_of, strict=True)
    ]
    table[list(calls)] = np.reshape(rows, (-1, sites, 3))
    ids = np.concatenate([np.empty(0, np.int32), *(branch.tokens for branch in branches)])
    return safetensors.numpy.save({"ids": ids, "spans": table})


def pack_layouts(calls: CallSpans) -> bytes:
    """Serialise each stored call's token ranges of values and of outputs, with their counts."""
    layouts = [span.layout for span in flatten(calls) if span.layout]
    parts = [part for layout in layouts for part in (layout.values, layout.outputs)]
    ranges = np.vstack([np.empty((0, 2), np.int64), *parts])
    return safetensors.numpy.save(
        {"ranges": ranges, "counts": np.array([*map(len, parts)], np.int64)}
    )


def pack_argument_names(calls: Sequence[CallTokens]) -> bytes:
    return json.dumps([call.value_names for call in calls]).encode()


def unpack(run: RunFolder) -> CallSpans:
    """Return the spans of all calls within the context length, stored or not."""
    numbers = np.setdiff1d(np.arange(run.manifest.calls), run.manifest.left_out).tolist()
    calls = {k: {site: Span(*run.span(k, site)) for site in run.manifest.sites} for k in numbers}
    if run.manifest.layouts_sha256:
        for number, spans in calls.items():
            spans["call-mean"] = written_span(run, number)
    return calls


def written_span(run: RunFolder, call: int) -> Span:
    """Return a call's own tokens in their context, with where its values and the outputs are."""
    return Span(*run.span(call, "call-mean"), Layout(*run.layouts[call]))
