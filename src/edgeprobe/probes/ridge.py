"""The probe with a squared loss, which stands in for it in nulls that are too large to refit.

The loss has the log-loss's slope at zero. A fit is then linear in the labels, and one inverse
serves every fold and permutation. The features are standardised over all rows, which takes no
label. The observed labels go through the same fit as the shuffled ones, so the test stays exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from edgeprobe.probes.features import Features
from edgeprobe.probes.folds import Fold
from edgeprobe.probes.matrices import gram, invert_, product
from edgeprobe.probes.scaling import Scaler
from edgeprobe.probes.scorer import FoldScorer
from edgeprobe.probes.solver import balanced_weights
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.layout import Tensors
from edgeprobe.utils.arrays import Bools, Floats
from edgeprobe.utils.progress import Advance, silent

# The inverse has a cell for every two rows, which is 1.6 GB for so many.
MOST_ROWS = 20_000
# The log-loss's curvature lies between 0 and 1/4.
_CURVATURE = 1 / 8
_CHUNK_ROWS = 512


@dataclass
class RidgeProbe(FoldScorer):
    """A fold must score exactly the rows that it does not train on."""

    C: float
    device: torch.device
    checkpoints: Checkpoints
    # The last features and their inverse, since a scorer has several nulls in a row.
    _last: tuple[Features, Tensor | None] | None = field(default=None, init=False, repr=False)

    @torch.inference_mode()
    def score_folds(
        self, features: Features, labels: Bools, folds: Sequence[Fold], advance: Advance = silent
    ) -> list[Floats]:
        def fit() -> Tensors:
            inverse = self._inverse(features)
            by_rows = np.ascontiguousarray(labels.reshape(len(labels), -1))
            targets = torch.tensor(by_rows, device=self.device).float()
            masks = (torch.tensor(fold.train, device=self.device) for fold in folds)
            logits = (_held_out(inverse, targets, train) for train in masks)
            return {str(k): part.cpu().numpy() for k, part in enumerate(logits)}

        parts = (array for part in features for array in vars(part).values())
        key = self.checkpoints.key("ridge", self.C, labels, *parts, *(f.train for f in folds))
        fitted = self.checkpoints.recall(key, fit)
        advance(len(folds))
        return [fitted[str(k)].reshape(-1, *labels.shape[1:]) for k in range(len(folds))]

    def _inverse(self, features: Features) -> Tensor | None:
        if self._last is None or not _are_same(self._last[0], features):
            self._last = None  # The old one goes before the next is made.
            scaler = Scaler(features, self.C, self.device)
            rows = torch.ones(len(features[0].index), 1, dtype=torch.bool, device=self.device)
            self._last = features, None if scaler.is_empty else _inverse_kernel(scaler, rows)
        return self._last[1]


def _inverse_kernel(scaler: Scaler, rows: Tensor) -> Tensor:
    """Return the map from targets to the errors of their fit on all rows, but for a factor."""
    design, penalty = scaler.design(scaler.moments(rows), compact=False)
    kernel = torch.eye(len(rows), device=rows.device).div_(_CURVATURE)
    penalties = penalty.split(design.widths)
    for values, index, penalties_of_part in zip(
        design.values, design.index, penalties, strict=False
    ):
        products = gram(values).div_(penalties_of_part[0])
        for some, strip in zip(index.split(_CHUNK_ROWS), kernel.split(_CHUNK_ROWS), strict=True):
            strip.add_(products[some].gather(1, index.expand(len(some), -1)))
    # The small boost keeps the matrix positive definite through float32 rounding.
    kernel.diagonal().mul_(1 + 1e-4)
    inverse = invert_(kernel)
    # A free intercept takes up whatever is constant.
    sums = inverse.sum(1)
    return inverse.addr_(sums, sums, alpha=-1 / float(sums.sum()))


def _held_out(inverse: Tensor | None, labels: Tensor, train: Tensor) -> Tensor:
    """Return the targets that the other rows would fit with no error, which are their logits."""
    if inverse is None:
        return torch.zeros_like(labels[~train])
    # These are zero on the rows held out, so no rounding lets their labels in.
    targets = balanced_weights(labels, train[:, None]).mul_(labels - 0.5).div_(_CURVATURE)
    own = inverse[~train]
    logits: Tensor = torch.linalg.solve(own[:, ~train], -product(own, targets))
    return logits


def _are_same(first: Features, second: Features) -> bool:
    return len(first) == len(second) and all(
        a.values is b.values and a.unscaled_C == b.unscaled_C and np.array_equal(a.index, b.index)
        for a, b in zip(first, second, strict=True)
    )
