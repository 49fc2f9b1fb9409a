"""Where provided edges have kinds: is the source named where no string match could name it?"""

import numpy as np
from numpy.typing import NDArray

from edgeprobe.experiments.source_metrics import rules_on_text
from edgeprobe.experiments.study import Study
from edgeprobe.logs.trajectory import COPIED
from edgeprobe.probes.folds import Fold
from edgeprobe.results.power import FEWEST_GROUPS
from edgeprobe.results.questions import EdgeKind, Top1
from edgeprobe.stats.bootstrap import Draws, Scores
from edgeprobe.stats.choices import CandidateSets
from edgeprobe.utils.arrays import Bools

# Not an edge's kind: the true source against only those calls that hold the same value.
AGAINST_DECOYS = "against decoys"


def run(study: Study) -> dict[str, EdgeKind] | None:
    if not _has_kinds(kinds := _kinds(study)):
        return None
    scorers = {
        "attention": study.attention.scores(),
        "attention_from_copied": _trained_on_copies(study, study.labels() & (kinds != COPIED)),
        "paper": study.residual.scores(),
        "surface": study.surface.scores(),
        "string_match": Scores(_matched(study).astype(float)),
        **rules_on_text(study),
        "text": study.text.scores(),
    }
    return by_kind(study, {name: scores for name, scores in scorers.items() if scores})


def by_kind(study: Study, scorers: dict[str, Scores]) -> dict[str, EdgeKind] | None:
    """Return how often each scorer's first choice is right, for each kind of edge."""
    if not _has_kinds(kinds := _kinds(study)):
        return None
    labels = study.labels()
    subsets = {str(kind): ~labels | (kinds == kind) for kind in np.unique(kinds[kinds != ""])}
    candidates = {
        name: CandidateSets(study.table, labels, rows)
        for name, rows in (subsets | {AGAINST_DECOYS: _matched(study)}).items()
    }
    return {
        name: _top1(study, some, scorers) for name, some in candidates.items() if len(some.rows)
    }


def _kinds(study: Study) -> NDArray[np.str_]:
    named = {(n, e.source, e.target): e.kind for n, g in enumerate(study.data.graphs) for e in g}
    return np.array([named.get(pair) or "" for pair in study.table.row_of()])


def _has_kinds(kinds: NDArray[np.str_]) -> bool:
    return bool(set(kinds) - {"", COPIED})


def _matched(study: Study) -> Bools:
    """Return which pairs a string match would call edges."""
    matches = enumerate(study.run.edges(study.settings.changed(oracle="value")))
    string_edges = {(n, edge.source, edge.target) for n, graph in matches for edge in graph}
    return np.array([pair in string_edges for pair in study.table.row_of()])


def _trained_on_copies(study: Study, other_edges: Bools) -> Scores | None:
    """Score out of fold, training only on targets whose edges are all copied values."""
    targets, labels = study.table.rows[:, 1], study.labels()
    plain = ~np.isin(targets, targets[other_edges])
    if not labels[plain].any():
        return None
    folds = [Fold(fold.train & plain, fold.test) for fold in study.crossfit.folds]
    return Scores(study.probe.out_of_fold(study.attention.features, labels, folds))


def _top1(study: Study, candidates: CandidateSets, scorers: dict[str, Scores]) -> EdgeKind:
    def draws(scores: Scores) -> Draws:
        return study.crossfit.bootstrap.mean(candidates.won, candidates.rows, scores)

    chance, by_reader = draws(Scores(np.zeros(len(study.table)))), {}
    for name, scores in scorers.items():
        top1 = draws(scores)
        by_reader[name] = Top1(
            top1=top1.point, ci=top1.score()["ci"], over_chance=top1.minus(chance)
        )
    return EdgeKind(
        choices=len(candidates.rows),
        underpowered=len(np.unique(study.table.group[candidates.rows])) < FEWEST_GROUPS,
        chance=chance.point,
        readers=by_reader,
    )
