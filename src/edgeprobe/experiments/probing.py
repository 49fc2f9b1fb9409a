"""A pair table with the probes and baselines on it, each fitted once for all experiments."""

from functools import cached_property

from numpy.typing import ArrayLike

from edgeprobe.experiments.labelled_pairs import LabelledPairs
from edgeprobe.experiments.predictions import Predictions
from edgeprobe.graphs.pairs import PairTable
from edgeprobe.probes import baselines
from edgeprobe.probes.features import Columns, pair_columns, pair_features
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.probes.scorer import EachFold, Scorer
from edgeprobe.settings import Settings
from edgeprobe.utils.arrays import Floats


class Probing(LabelledPairs):
    """`vectors` holds each call's pooled residual."""

    def __init__(
        self, table: PairTable, vectors: Floats, settings: Settings, probe: LinearProbe
    ) -> None:
        super().__init__(table, settings, probe)
        self.vectors = vectors
        self._joint: dict[tuple[Predictions, Predictions], Predictions] = {}

    def fit(self, *features: Columns | ArrayLike, scorer: Scorer | None = None) -> Predictions:
        """Fit our linear probe, or this scorer, on arrays of shape (pairs, ...) side by side."""
        parts = [
            p if isinstance(p, Columns) else pair_columns(p, len(self.table)) for p in features
        ]
        return Predictions(
            self, parts, self.probe if scorer is None else EachFold(scorer, self.probe.notes)
        )

    def fit_pairs(self, vectors: Floats) -> Predictions:
        """Fit the paper's probe on [H_i ; H_j], from vectors of shape (calls, d)."""
        return self.fit(*pair_features(vectors, self.table.rows))

    @cached_property
    def residual(self) -> Predictions:
        return self.fit_pairs(self.vectors)

    @cached_property
    def position(self) -> Predictions:
        return self.fit(*baselines.position(self.table))

    @cached_property
    def scaffold(self) -> Predictions:
        return self.fit(*baselines.scaffold(self.table))

    @cached_property
    def flexible_scaffold(self) -> Predictions:
        return self.fit(*baselines.flexible_scaffold(self.table))

    def joint(self, baseline: Predictions, added: Predictions | None = None) -> Predictions:
        """Refit `added`, by default the paper's probe, with a baseline's features as well."""
        added = added or self.residual
        both = Predictions(self, [*added.features, *baseline.features], added.scorer)
        return self._joint.setdefault((baseline, added), both)
