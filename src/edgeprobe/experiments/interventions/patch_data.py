"""The calls of one or more runs of a model, as one pool to draw minimal pairs from."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from edgeprobe.errors import EdgeprobeError
from edgeprobe.experiments.interventions.pairs import MinimalPair
from edgeprobe.graphs.pairs import PairData
from edgeprobe.models.tokens import Span
from edgeprobe.probes.features import pair_features
from edgeprobe.probes.folds import Fold, require_both_classes
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder
from edgeprobe.utils.arrays import Floats, Ints


class PatchData:
    def __init__(self, runs: Sequence[RunFolder], settings: Settings, probe: LinearProbe) -> None:
        _check_alike(runs)
        self.runs, self.settings, self._probe = runs, settings, probe
        self.checkpoints, self.blocks = probe.checkpoints, runs[0].manifest.model.blocks
        self.pooled_layers = settings.pooled_layers(self.blocks)
        self.pairs = reduce(PairData.__add__, (run.pairs(settings) for run in runs))
        self.table = self.pairs.table
        self.labels = self.table.labels("direct")
        self._calls = [(run, call) for run in runs for call in run.call_numbers]

    @cached_property
    def residuals(self) -> Floats:
        return np.concatenate([run.residuals("call-end") for run in self.runs])

    def pool(self, residuals: Floats) -> Floats:
        """Return the probe's input, (calls, d), from residuals of shape (calls, L+1, d)."""
        pooled: Floats = residuals[:, self.pooled_layers].mean(axis=1)
        return pooled

    def span(self, row: int, site: str) -> Span:
        run, call = self._calls[row]
        return Span(*run.span(call, site))

    def score(self, pairs: Sequence[MinimalPair], inputs: Sequence[Floats]) -> list[Floats]:
        """Score each pair's (n, 2, d) inputs with a probe that saw none of its tasks."""
        require_both_classes(self.labels, self.table.group, "pairs are direct edges")
        vectors = np.vstack(
            [self.pool(self.residuals), *(part.reshape(-1, part.shape[-1]) for part in inputs)]
        )
        added = np.arange(len(self.residuals), len(vectors)).reshape(-1, 2)
        owner = np.r_[
            [-1] * len(self.table), np.repeat(range(len(pairs)), [len(p) for p in inputs])
        ]
        folds = [
            Fold(
                np.r_[~np.isin(self.table.group, self._groups(pair)), [False] * len(added)],
                owner == k,
            )
            for k, pair in enumerate(pairs)
        ]
        features = pair_features(vectors, np.vstack([self.table.rows, added]))
        labels = np.r_[self.labels, [False] * len(added)]
        return [
            logits.astype(np.float64) for logits in self._probe.score_folds(features, labels, folds)
        ]

    def can_train_without(self, pair: MinimalPair) -> bool:
        return len(np.unique(self.labels[~np.isin(self.table.group, self._groups(pair))])) == 2

    def _groups(self, pair: MinimalPair) -> Ints:
        rows = (pair.recipient, pair.donor, pair.control)
        return self.table.group[[row for row in rows if row is not None]]


def _check_alike(runs: Sequence[RunFolder]) -> None:
    models = [
        (m.model.revision, m.template.sha256, m.template.call_format)
        for m in (r.manifest for r in runs)
    ]
    logs = [run.manifest.trajectories_sha256 for run in runs]
    for k, run in enumerate(runs):
        if not run.finished:
            raise EdgeprobeError(f"{run.folder} is unfinished. Start its capture again.")
        if models[k] != models[0]:
            fault = f"has another model or template than {runs[0].folder}. Give runs of one model"
            raise EdgeprobeError(f"{run.folder} {fault}.")
        if logs[k] in logs[:k]:
            raise EdgeprobeError(
                f"{run.folder} repeats another run's trajectories. Give each run once."
            )
