"""Rough counts of operations, which choose the way to fit. They read no label and no clock."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeprobe.probes import leave_out, low_rank
from edgeprobe.probes.features import Features

# The most steps that are usual: on a shared design, on a fold's own, and by `LowRankSolver`.
_SHARED_STEPS, _OWN_STEPS, _LOW_RANK_STEPS = 20, 10, 60
# What any set-up costs in Python's own time, and what a step's other work costs for each row.
_SET_UP, _A_ROW = 5e8, 400


@dataclass(frozen=True)
class Costs:
    """Each is that of one fold, among `sharing` folds that share a design."""

    features: Features
    rows: int
    vectors: int
    C: float

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        return [(len(part.values), part.values.shape[1]) for part in self.features]

    def least(self, sharing: int) -> float:
        return min(self._by_inverse(sharing), self._by_low_rank(sharing))

    def low_rank_pays(self, sharing: int) -> bool:
        return self._by_low_rank(sharing) < self._by_inverse(sharing)

    def corrected(self, left_out: Sequence[int]) -> float:
        """By `LeaveOutSolver`, for folds that leave out so many rows."""
        is_many_small = len(left_out) > 2 and np.median(left_out) <= leave_out.MOST_ROWS
        if self.C > leave_out.MOST_C or not is_many_small:
            return np.inf
        # The rows left out cost about as much as so many more label vectors.
        vectors = self.vectors + sum(left_out) // len(left_out)
        return self._with_whole_hessian(self._shapes, vectors, 2, len(left_out))

    def _by_inverse(self, sharing: int) -> float:
        if sharing > 1:
            return self._with_whole_hessian(self._shapes, self.vectors, _SHARED_STEPS, sharing)
        compact = [(n, min(n, width)) for n, width in self._shapes]
        return self._with_whole_hessian(compact, self.vectors, _OWN_STEPS, 1)

    def _with_whole_hessian(
        self, shapes: Sequence[tuple[int, int]], vectors: int, steps: int, sharing: int
    ) -> float:
        width, cells = sum(w for _, w in shapes), sum(n * w for n, w in shapes)
        set_up = 4 * width**3 + 2 * width * cells
        return self._total(set_up, 2 * width**2 + 4 * cells, vectors, steps, sharing)

    def _by_low_rank(self, sharing: int) -> float:
        if not low_rank.suits(self.features, self.C):
            return np.inf
        ranks = [low_rank.rank(width) for _, width in self._shapes]
        parts = list(zip(self._shapes, ranks, strict=True))
        set_up = sum(8 * n * width * rank for (n, width), rank in parts)
        set_up += 4 * sharing * sum(rank or width for (_, width), rank in parts) ** 3
        cells = sum((n + rank) * width for (n, width), rank in parts)
        return self._total(set_up, 4 * cells, self.vectors, _LOW_RANK_STEPS, sharing)

    def _total(self, set_up: float, a_step: float, vectors: int, steps: int, sharing: int) -> float:
        # A product with few columns takes as long as reading the matrix does.
        columns = max(vectors, 12 / sharing)
        stepping = steps * (columns * a_step + vectors * _A_ROW * self.rows)
        return (_SET_UP + set_up) / sharing + stepping
