"""The paper's linear probe, fitted for many folds and label vectors together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray

from edgeprobe.probes import ridge
from edgeprobe.probes.costs import Costs
from edgeprobe.probes.features import Columns, Features
from edgeprobe.probes.fits import SHARED_TOLERANCE, Fits
from edgeprobe.probes.folds import Fold
from edgeprobe.probes.low_rank import LowRankSolver
from edgeprobe.probes.scaling import Scaler
from edgeprobe.probes.scorer import ONE_CLASS, FoldScorer
from edgeprobe.probes.solver import Problems, Solver, balanced_weights
from edgeprobe.settings import PAPER_C
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.progress import Advance, silent

UNCONVERGED = "fits that did not converge"
SQUARED_LOSS = "large nulls whose probe has a squared loss, for the observed AUROC too"
# A null is too large to refit if so many label vectors take more than so many operations.
_USUAL_VECTORS, _MOST_OPERATIONS = 200, 5e12


@dataclass
class LinearProbe(FoldScorer):
    C: float = PAPER_C
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    notes: Counter[str] = field(default_factory=Counter)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    # Whether to give up a logit's last digits for speed, as a null can.
    rough: bool = False

    def stand_in(self, features: Features, folds: Sequence[Fold]) -> FoldScorer | None:
        costs = self._costs(features, _USUAL_VECTORS)
        a_fold = min(costs.least(len(folds)), costs.least(1), costs.corrected(_left_out(folds)))
        if a_fold * len(folds) <= _MOST_OPERATIONS or costs.rows > ridge.MOST_ROWS:
            return None
        self.notes[SQUARED_LOSS] += 1
        return self._ridge

    @cached_property
    def _ridge(self) -> ridge.RidgeProbe:
        return ridge.RidgeProbe(self.C, self.device, self.checkpoints)

    def _costs(self, features: Features, vectors: int) -> Costs:
        return Costs(features, len(features[0].index), vectors, self.C)

    def for_nulls(
        self, features: Features, shuffles: Sequence[Bools], folds: Sequence[Fold], advance: Advance
    ) -> Sequence[Floats]:
        costs = self._costs(features, max(labels.shape[1] for labels in shuffles))
        if costs.corrected(_left_out(folds)) >= min(costs.least(len(folds)), costs.least(1)):
            return super().for_nulls(features, shuffles, folds, advance)
        # Each kind apart, since one Hessian serves only fits that are alike.
        rough = replace(self, rough=True)
        return [rough.out_of_fold(features, labels, folds, advance) for labels in shuffles]

    @torch.inference_mode()
    def score_folds(
        self, features: Features, labels: Bools, folds: Sequence[Fold], advance: Advance = silent
    ) -> list[NDArray[np.float32]]:
        scaler = Scaler(features, self.C, self.device)
        # Shuffled labels come stored by columns, which would slow every step that reads them.
        by_rows = np.ascontiguousarray(labels.reshape(len(labels), -1))
        targets = torch.tensor(by_rows, device=self.device).float()
        train = torch.tensor(np.column_stack([fold.train for fold in folds]), device=self.device)
        positives, rows = train.T.float() @ targets, train.sum(0)[:, None]
        self.notes[ONE_CLASS] += int(((positives == 0) | (positives == rows)).sum())
        if scaler.is_empty:  # With balanced weights, the best lone intercept is exactly 0.
            advance(len(folds))
            return [np.zeros(labels[fold.test].shape, np.float32) for fold in folds]

        fits = Fits(scaler, targets, train, self.rough)
        fitted: Tensors = {}
        parts = (part for part in features for part in vars(part).values())
        inputs = self.checkpoints.key(self.C, self.rough, labels, *parts, *chain(*folds))

        def fit(batch: list[int]) -> Tensors:
            logits, unconverged = fits.of(batch)
            every = logits.cpu().numpy()
            tests = {str(k): every[folds[k].test, place] for place, k in enumerate(batch)}
            return {**tests, UNCONVERGED: np.array(unconverged)}

        for batch in fits.batches():
            fitted |= self.checkpoints.recall(self.checkpoints.key(inputs, batch), fit, batch)
            self.notes[UNCONVERGED] += int(fitted[UNCONVERGED])
            advance(len(batch))
        return [fitted[str(k)].reshape(-1, *labels.shape[1:]) for k in range(len(folds))]

    @torch.inference_mode()
    def weights(self, features: Columns, labels: Bools) -> tuple[Floats, float]:
        """Fit on all rows, and return the weights on the unscaled features and the intercept."""
        scaler = Scaler([features], self.C, self.device)
        if scaler.is_empty:
            return np.zeros(features.values.shape[1]), 0.0
        targets = torch.tensor(labels[:, None], device=self.device).float()
        every = torch.ones_like(targets, dtype=torch.bool)
        moments = scaler.moments(every)
        design, penalty = scaler.design(moments, compact=False)
        problems = Problems(targets, balanced_weights(targets, every), penalty)
        # This design is not compact, and so costs what a shared one does.
        is_low_rank = self._costs([features], 1).low_rank_pays(sharing=2)
        fitted = LowRankSolver(design, penalty, every).solve(problems) if is_low_rank else None
        if fitted is None:
            fitted, unconverged = Solver(design, SHARED_TOLERANCE).solve(problems, None)
            self.notes[UNCONVERGED] += unconverged
        raw = torch.where(moments.variance > 0, fitted[:-1] * moments.variance.rsqrt(), 0)
        weights = raw[:, 0].cpu().numpy()
        return weights, float(fitted[-1]) - (features.values @ weights)[features.index].mean()


def _left_out(folds: Sequence[Fold]) -> list[int]:
    return [int((~fold.train).sum()) for fold in folds]
