"""Which of several like calls fed this one? Readers that see both calls at once."""

from typing import Literal

import numpy as np

from edgeprobe.experiments import edge_kinds, heads, takeaway
from edgeprobe.experiments.direct import why_underpowered
from edgeprobe.experiments.estimates import NotTestable, attempt
from edgeprobe.experiments.probing import Reader
from edgeprobe.experiments.random_label import Nulls, SwapNull, all_nulls, graph_swap
from edgeprobe.experiments.sources import Judge, Measured, Measures, Rival, describe, rival
from edgeprobe.experiments.study import Study
from edgeprobe.pooling import pool
from edgeprobe.probes import relational
from edgeprobe.probes.saved import HeldOut
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.choices import MOST_EDGES
from edgeprobe.store import POOLED_SPANS


class ResidualRival(Rival):
    graph_swap: SwapNull | NotTestable


class RelationalResult(Measures):
    """The default reader, on attention."""

    status: Literal["ok", "underpowered"]
    reason: str | None
    # How many choices each of crossed, crossed_like and top1 rests on.
    counts: dict[str, int]
    random_label: Nulls
    readers: dict[str, ResidualRival]
    baselines: dict[str, Rival]
    heads: heads.Heads
    kinds: dict[str, edge_kinds.Kind] | None
    probe: HeldOut | NotTestable
    notes: dict[str, int]


def run(study: Study) -> RelationalResult:
    reader, judge, reason = study.attention, Judge(study), why_underpowered(study, "direct")
    ours, count = judge.measure(reader.scores()), study.settings.secondary_permutations
    study.kept_scores["direct/attention"] = reader.scores().values
    crowded = sum(len(graph) > MOST_EDGES for graph in study.graphs)
    return RelationalResult(
        **dict(describe(ours)),
        status="underpowered" if reason else "ok",
        reason=reason,
        counts=judge.counts,
        random_label=all_nulls(study, reader, "direct", count),
        readers={
            name: ResidualRival(
                **dict(rival(judge.measure(other.scores()), ours)),
                graph_swap=attempt(graph_swap, study, other, "direct", count),
            )
            for name, other in _on_residuals(study).items()
        },
        baselines={name: rival(theirs, ours) for name, theirs in _baselines(study, judge).items()},
        heads=heads.run(study, judge, ours),
        kinds=edge_kinds.run(study),
        probe=attempt(takeaway.save, study, describe(ours)),
        notes={f"graphs whose edges past the first {MOST_EDGES} make no crossed set": crowded}
        if crowded
        else {},
    )


def _on_residuals(study: Study) -> dict[str, Reader]:
    calls = pool(study.run.residuals("call-mean"))
    outputs, arguments = map(study.run._vectors, POOLED_SPANS)
    pairs = study.table.rows
    return {
        "product": study.reader(*relational.product(calls, calls, pairs)),
        "bilinear": study.reader(*relational.bilinear(calls, calls, pairs)),
        "product_spans": study.reader(*relational.product(outputs, arguments, pairs)),
        "bilinear_spans": study.reader(*relational.bilinear(outputs, arguments, pairs)),
    }


def _baselines(study: Study, judge: Judge) -> dict[str, Measured]:
    table = study.table
    scores = {
        "paper": study.residual.scores(),
        "chance": Scores(np.zeros(len(table))),
        "most_recent": Scores(relational.most_recent(table)),
        "first_feeds_first": Scores(relational.first_feeds_first(table)),
        "scaffold": study.scaffold.scores(),
        "flexible_scaffold": study.flexible_scaffold.scores(),
        "surface": study.surface.scores(),
    }
    found = {name: judge.measure(values) for name, values in scores.items()}
    # Of two crossed edges, the rule gives the earlier source the earlier target, as i · j does.
    in_order = judge.measure(Scores((table.i * table.j).astype(float)))
    found["first_feeds_first"] |= {k: v for k, v in in_order.items() if k.startswith("crossed")}
    return found
