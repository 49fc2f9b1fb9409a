"""Where provided edges have kinds: is the source named where no string match could name it?"""

import numpy as np

from edgeprobe.experiments.questions.direct import FEWEST_GROUPS
from edgeprobe.experiments.source_metrics import rules_on_text
from edgeprobe.experiments.study import Study
from edgeprobe.logs.trajectory import COPIED
from edgeprobe.probes.folds import Fold
from edgeprobe.results.questions import EdgeKind, Top1
from edgeprobe.stats.bootstrap import Draws, Scores
from edgeprobe.stats.choices import CandidateSets
from edgeprobe.utils.arrays import Bools

# Not an edge's kind: the true source against only those calls that hold the same value.
AGAINST_DECOYS = "against decoys"


def run(study: Study) -> dict[str, EdgeKind] | None:
    table, labels = study.table, study.labels()
    pairs = list(zip(table.trajectory.tolist(), table.i.tolist(), table.j.tolist(), strict=True))
    named = {(n, e.source, e.target): e.kind for n, g in enumerate(study.data.graphs) for e in g}
    kinds = np.array([named.get(pair) or "" for pair in pairs])
    if not set(kinds) - {"", COPIED}:
        return None
    matches = enumerate(study.run.edges(study.settings.changed(oracle="value")))
    string_edges = {(n, edge.source, edge.target) for n, graph in matches for edge in graph}
    matched = np.array([pair in string_edges for pair in pairs])
    scorers = {
        "attention": study.attention.scores(),
        "attention_from_copied": _trained_on_copies(study, labels & (kinds != COPIED)),
        "paper": study.residual.scores(),
        "surface": study.surface.scores(),
        "string_match": Scores(matched.astype(float)),
        **rules_on_text(study),
        "text": study.text.scores(),
    }
    subsets = {str(kind): ~labels | (kinds == kind) for kind in np.unique(kinds[kinds != ""])}
    candidates = {
        name: CandidateSets(table, labels, rows)
        for name, rows in (subsets | {AGAINST_DECOYS: matched}).items()
    }
    present = {name: scores for name, scores in scorers.items() if scores}
    return {
        name: _top1(study, some, present) for name, some in candidates.items() if len(some.rows)
    }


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
