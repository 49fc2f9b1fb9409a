"""One scorer's out-of-fold scores on a pair table, with their intervals and nulls."""

from functools import cached_property

import numpy as np

from edgeprobe.errors import Untestable
from edgeprobe.experiments.labelled_pairs import LabelledPairs
from edgeprobe.graphs.pairs import Target
from edgeprobe.probes.features import Features, is_constant
from edgeprobe.probes.folds import assign_folds, leave_out, require_both_classes
from edgeprobe.probes.scorer import FoldScorer
from edgeprobe.results.estimates import Difference, Null, Nulls, ProbeScore, SwapNull, attempt
from edgeprobe.stats import nulls
from edgeprobe.stats.auroc import auroc
from edgeprobe.stats.bootstrap import Draws, Scores
from edgeprobe.utils.arrays import Bools, Ints
from edgeprobe.utils.progress import progress


class Predictions:
    """A scorer on some features, fitted out of fold when first asked. `Study.fit` makes one.

    `target` is "direct" or "transitive". Each method raises `Untestable` if those labels are.
    """

    def __init__(self, study: LabelledPairs, features: Features, scorer: FoldScorer) -> None:
        self._study, self.features, self.scorer = study, features, scorer
        self._draws: dict[Target, Draws] = {}

    def scores(self, target: Target = "direct") -> Scores:
        """Return the out-of-fold logits, whose `values` have shape (pairs,)."""
        self._study.labels(target)
        return self._scores[target]

    def draws(self, target: Target = "direct") -> Draws:
        if target not in self._draws:
            labels, scores = self._study.labels(target), self.scores(target)
            self._draws[target] = self._study.crossfit.bootstrap.auroc(labels, scores)
        return self._draws[target]

    def describe(self, target: Target = "direct") -> ProbeScore:
        """Return the AUROC over all pairs and within tool pairs, each with its 95% interval."""
        labels, strata = self._study.labels(target), self._study.table.tool_pairs()
        within = self._study.crossfit.bootstrap.auroc(labels, self.scores(target), strata=strata)
        value, interval = within.estimate()
        return ProbeScore(
            **self.draws(target).score(),
            within_tool_pair=value,
            within_tool_pair_ci=interval,
            constant_features=self.is_constant,
        )

    def minus(self, other: "Predictions", target: Target = "direct") -> Difference:
        """Return this AUROC minus the other's, paired on the same resamples."""
        return self.draws(target).minus(other.draws(target))

    def nulls(self, target: Target = "direct", count: int | None = None) -> Nulls:
        """Refit `count` times on each of three label shuffles. Only the graph swap is sound."""
        study, count = self._study, count or self._study.settings.secondary_permutations
        labels, rng = study.labels(target), study.rng("shuffle")
        strata = np.zeros(len(labels), np.int64), study.table.tool_pairs()
        orders = [nulls.shuffle_within(stratum, count, rng) for stratum in strata]
        uniform, within = self._refit(target, np.ones(len(labels), bool), orders)
        swap = attempt(self.graph_swap, target, count)
        return Nulls(uniform=uniform, within_tool_pair=within, graph_swap=swap)

    def graph_swap(self, target: Target = "direct", count: int | None = None) -> SwapNull:
        study, count = self._study, count or self._study.settings.secondary_permutations
        labels, rows = study.labels(target), nulls.one_trajectory_a_group(study.table)
        table, labels = study.table.select(rows), labels[rows]
        require_both_classes(labels, table.group, "pairs are positive in one trajectory a group")
        alike = nulls.alike_trajectories(table)
        if all((labels[units] == labels[units[0]]).all() for units in alike):
            raise Untestable("no two trajectories of one length have different graphs to swap")
        (null,) = self._refit(target, rows, [nulls.swap_graphs(table, count, study.rng("swap"))])
        sizes = [len(units) for units in alike]
        return SwapNull(**null, trajectories=sum(sizes), without_partner=sizes.count(1))

    @property
    def is_constant(self) -> bool:
        return all(is_constant(part.values) for part in self.features)

    @cached_property
    def _scores(self) -> dict[Target, Scores]:
        targets = self._study.testable_targets
        labels = np.column_stack([self._study.labels(target) for target in targets])
        by_target = self._study.crossfit.scores(self.features, labels, self.scorer)
        return dict(zip(targets, by_target, strict=True))

    def _refit(self, target: Target, rows: Bools, orders: list[Ints]) -> list[Null]:
        """Return a null for each set of orders, in which only these rows take part."""
        study, labels = self._study, self._study.labels(target)[rows]
        groups, features = study.table.group[rows], [part.take(rows) for part in self.features]
        folds = leave_out(assign_folds(groups, study.settings.fold_count(len(np.unique(groups)))))
        scorer = self.scorer.stand_in(features, folds) or self.scorer
        if rows.all() and scorer is self.scorer:
            observed = auroc(labels, self.scores(target).values)
        else:
            observed = auroc(labels, scorer.out_of_fold(features, labels, folds))
        shuffles, places = zip(*(nulls.distinct(labels[order]) for order in orders), strict=True)
        count = sum(shuffled.shape[1] for shuffled in shuffles)
        with progress(f"Fitting {count} label vectors", len(folds) * len(orders)) as advance:
            logits = scorer.for_nulls(features, shuffles, folds, advance)
        summaries = []
        for shuffled, scores, columns in zip(shuffles, logits, places, strict=True):
            aurocs = np.array(list(map(auroc, shuffled.T, scores.T)))
            # A shuffle that changes nothing must tie, whatever the solver's last digits.
            aurocs[(labels == shuffled.T).all(1)] = observed
            summaries.append(nulls.summary(observed, aurocs[columns]))
        return summaries
