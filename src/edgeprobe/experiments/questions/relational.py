"""Which of several like calls fed this one? Probes that see both calls at once."""

from collections.abc import Callable

import numpy as np

from edgeprobe.experiments import export_probe
from edgeprobe.experiments.questions import edge_kinds, heads
from edgeprobe.experiments.questions.direct import why_underpowered
from edgeprobe.experiments.source_metrics import (
    Measured,
    SourceMetrics,
    compared,
    describe,
    rules_on_text,
)
from edgeprobe.experiments.study import Study
from edgeprobe.probes import relational
from edgeprobe.probes.features import Features
from edgeprobe.results.estimates import attempt, powered
from edgeprobe.results.questions import ComparedProbe, RelationalResult
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.stats.choices import MOST_EDGES
from edgeprobe.store.layout import POOLED_SPANS
from edgeprobe.utils.arrays import Floats


def run(study: Study) -> RelationalResult:
    fitted, metrics = study.attention, SourceMetrics(study)
    ours = metrics.measure(fitted.scores())
    study.keep("direct/attention", fitted.scores())
    crowded = sum(len(graph) > MOST_EDGES for graph in study.data.graphs)
    note = f"graphs whose edges past the first {MOST_EDGES} make no crossed set"
    return RelationalResult(
        **describe(ours),
        **powered(why_underpowered(study, "direct")),
        counts=metrics.counts,
        random_label=fitted.nulls(),
        readers=_on_residuals(study, metrics, ours),
        baselines={
            name: compared(theirs, ours) for name, theirs in _baselines(study, metrics).items()
        },
        heads=heads.run(study, metrics, ours),
        kinds=edge_kinds.run(study),
        probe=attempt(export_probe.save, study, describe(ours)),
        notes={note: crowded} if crowded else {},
    )


def _on_residuals(study: Study, metrics: SourceMetrics, ours: Measured) -> dict[str, ComparedProbe]:
    def calls() -> list[Floats]:
        return [study.run.mean_of_layers("call-mean", study.pooled_layers)] * 2

    def spans() -> list[Floats]:
        return [study.run.vectors(name) for name in POOLED_SPANS]

    # Vectors are read anew for each reader, so that no fit holds gigabytes that it does not use.
    def fitted(build: Callable[..., Features], read: Callable[[], list[Floats]]) -> ComparedProbe:
        predictions = study.fit(*build(*read(), study.table.rows))
        measured = compared(metrics.measure(predictions.scores()), ours)
        return ComparedProbe(**measured, graph_swap=attempt(predictions.graph_swap))

    return {
        "product": fitted(relational.product, calls),
        "bilinear": fitted(relational.bilinear, calls),
        "product_spans": fitted(relational.product, spans),
        "bilinear_spans": fitted(relational.bilinear, spans),
    }


def _baselines(study: Study, metrics: SourceMetrics) -> dict[str, Measured]:
    table = study.table
    scores = {
        "paper": study.residual.scores(),
        "chance": Scores(np.zeros(len(table))),
        "most_recent": Scores(relational.most_recent(table)),
        "first_feeds_first": Scores(relational.first_feeds_first(table)),
        "scaffold": study.scaffold.scores(),
        "flexible_scaffold": study.flexible_scaffold.scores(),
        "surface": study.surface.scores(),
        **rules_on_text(study),
    }
    measured = {name: metrics.measure(values) for name, values in scores.items()}
    # Of two crossed edges, the rule gives the earlier source the earlier target, as i · j does.
    in_order = metrics.measure(Scores((table.i * table.j).astype(float)))
    measured["first_feeds_first"] |= {k: v for k, v in in_order.items() if k.startswith("crossed")}
    return measured
