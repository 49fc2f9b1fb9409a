"""A probe trained on one run, scored on another with no refitting."""

from dataclasses import replace

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.source_metrics import SourceMetrics, compared, describe
from edgeprobe.experiments.study import Study
from edgeprobe.probes import baselines
from edgeprobe.probes.features import pair_columns, pair_features
from edgeprobe.probes.folds import Fold, assign_folds
from edgeprobe.results.comparison import AttentionTransfer, Transfer, Transferred
from edgeprobe.results.estimates import attempt
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.stats.auroc import auroc
from edgeprobe.stats.bootstrap import Scores
from edgeprobe.utils.arrays import Bools, Ints


def transfer(source: Study, target: Study, *, same_benchmark: bool) -> Transfer:
    """Train on `source` and score `target`. Task ids are shared only within one benchmark."""
    labels = np.r_[source.labels(), target.labels()]
    theirs = target.run.trajectories
    if not same_benchmark:
        theirs = [t.model_copy(update={"task_id": f"\0{t.task}"}) for t in theirs]
    both = source.data + replace(target.data, trajectories=theirs)
    table = both.table
    scored = np.arange(len(table)) >= len(source.table)
    shared = np.intersect1d(table.group[scored], table.group[~scored])
    folds = _folds(table.group, scored, shared, source.settings.fold_count(len(shared)))
    if not all(fold.train.any() for fold in folds):
        raise Untestable("the source run has no task that the target lacks")

    known = replace(table, group=np.where(scored, -1, table.group))
    inputs = {
        "residual": pair_features(np.vstack([source.vectors, target.vectors]), table.rows),
        "position": baselines.position(known),
        "scaffold": baselines.scaffold(known),
        "surface form": baselines.surface(known, both.trajectories),
    }
    logits = {n: source.probe.out_of_fold(f, labels, folds)[scored] for n, f in inputs.items()}
    draws = {
        n: target.crossfit.bootstrap.auroc(labels[scored], Scores(s)) for n, s in logits.items()
    }
    residual = draws.pop("residual")
    within = auroc(labels[scored], logits["residual"], target.table.tool_pairs())

    def attention() -> AttentionTransfer:
        stacked = np.vstack([source.attention_features, target.attention_features])
        features, metrics = [pair_columns(stacked, len(table))], SourceMetrics(target)
        ours = metrics.measure(Scores(source.probe.out_of_fold(features, labels, folds)[scored]))
        others = {name: compared(metrics.measure(Scores(s)), ours) for name, s in logits.items()}
        return AttentionTransfer(**describe(ours), baselines=others)

    return Transfer(
        attention=attempt(attention),
        **residual.score(),
        underpowered=min(len(np.unique(s.table.group)) for s in (source, target)) < FEWEST_GROUPS,
        within_tool_pair=None if np.isnan(within) else within,
        shared_groups=len(shared),
        baselines={
            name: Transferred(**theirs.score(), residual_minus_this=residual.minus(theirs))
            for name, theirs in draws.items()
        },
    )


def _folds(groups: Ints, scored: Bools, shared: Ints, count: int) -> list[Fold]:
    """Make folds that train on no shared group that they score. Fold 0 has the unshared ones."""
    fold_of = np.zeros(len(groups), dtype=np.int64)
    in_both = np.isin(groups, shared)
    fold_of[in_both] = 1 + assign_folds(groups[in_both], count)
    return [
        Fold(~scored & ((fold_of != fold) | (fold == 0)), scored & (fold_of == fold))
        for fold in np.unique(fold_of[scored])
    ]
