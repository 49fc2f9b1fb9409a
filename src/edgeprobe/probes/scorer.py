"""What scores pairs out of fold: our probe, or a user's classifier."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from edgeprobe.errors import BadArgument
from edgeprobe.probes.features import Features, as_matrix
from edgeprobe.probes.folds import Fold
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.progress import Advance, silent

ONE_CLASS = "fits whose training rows hold one class (they score every row 0)"


class Scorer(Protocol):
    """A classifier of pairs in scikit-learn's style. A fresh copy is fitted for each fold.

    It also needs `decision_function(X)`, of shape (pairs,), or `predict_proba(X)`, (pairs, 2).
    """

    def fit(self, X: Any, y: Any, /) -> object:
        """Learn from features of shape (pairs, k) and boolean labels of shape (pairs,)."""


class FoldScorer(ABC):
    """Fits all folds and label vectors in one call, so that they can share work."""

    @abstractmethod
    def score_folds(
        self, features: Features, labels: Bools, folds: Sequence[Fold], advance: Advance = ...
    ) -> Sequence[Floats]:
        """Return each fold's logits on its test rows. `labels` is (rows,) or (rows, vectors)."""

    def out_of_fold(
        self, features: Features, labels: Bools, folds: Sequence[Fold], advance: Advance = silent
    ) -> NDArray[np.float64]:
        """Return logits shaped like `labels`, for folds whose test rows do not overlap."""
        logits = np.zeros(labels.shape)
        for fold, part in zip(
            folds, self.score_folds(features, labels, folds, advance), strict=True
        ):
            logits[fold.test] = part
        return logits

    def stand_in(self, features: Features, folds: Sequence[Fold]) -> "FoldScorer | None":
        """Return a cheaper scorer, if a null is too large for this one to refit.

        It must then score the observed labels too.
        """
        return None

    def for_nulls(
        self, features: Features, shuffles: Sequence[Bools], folds: Sequence[Fold], advance: Advance
    ) -> Sequence[Floats]:
        """Return `out_of_fold` for each kind of shuffled labels. Only their AUROCs will be read.

        `advance` counts each fold once for each kind.
        """
        logits = self.out_of_fold(
            features, np.hstack(shuffles), folds, lambda count: advance(count * len(shuffles))
        )
        return np.hsplit(logits, np.cumsum([labels.shape[1] for labels in shuffles])[:-1])


@dataclass
class EachFold(FoldScorer):
    scorer: Any
    notes: Counter[str]

    def score_folds(
        self, features: Features, labels: Bools, folds: Sequence[Fold], advance: Advance = silent
    ) -> list[Floats]:
        rows, vectors, by_fold = as_matrix(features), labels.reshape(len(labels), -1).T, []
        for train, test in folds:
            logits = [self._logits(rows[train], y[train], rows[test]) for y in vectors]
            by_fold.append(np.transpose(logits).reshape(-1, *labels.shape[1:]))
            advance(1)
        return by_fold

    def _logits(self, known: Floats, labels: Bools, unknown: Floats) -> Floats:
        if labels.all() or not labels.any():
            self.notes[ONE_CLASS] += 1
            return np.zeros(len(unknown))
        # A clone drops what the scorer learnt before, which may include these very pairs.
        fresh = getattr(self.scorer, "__sklearn_clone__", partial(deepcopy, self.scorer))()
        fresh.fit(known, labels)
        if hasattr(fresh, "decision_function"):
            logits = np.asarray(fresh.decision_function(unknown), float)
        else:
            logits = logit(
                np.clip(fresh.predict_proba(unknown), 1e-12, 1 - 1e-12, dtype=float)[:, 1]
            )
        if logits.shape != (len(unknown),) or not np.isfinite(logits).all():
            raise BadArgument("The scorer must give one finite score for each pair.")
        return logits
