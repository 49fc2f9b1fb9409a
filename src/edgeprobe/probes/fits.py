"""The fits of one design under many folds, and the cheapest way to share work among them."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from edgeprobe.probes import leave_out
from edgeprobe.probes.costs import Costs
from edgeprobe.probes.design import Design
from edgeprobe.probes.leave_out import LeaveOutSolver
from edgeprobe.probes.low_rank import LowRankSolver
from edgeprobe.probes.scaling import Moments, Scaler
from edgeprobe.probes.solver import Problems, Solver, balanced_weights, rough_fit

_TOLERANCE = 4e-3
# A shared preconditioner overrates the curvature along what a fold holds out.
SHARED_TOLERANCE = 1e-3
# Rows × columns of one batch bound the memory, but narrow products run far below full speed.
_CELLS, _FEWEST_COLUMNS = 1 << 22, 256
# A fold shares a design only if no feature's variance in it is this far below the design's.
_LEAST_VARIANCE_RATIO = 0.05


class Fits:
    """One set of features and label vectors, under the masks `train` of shape (rows, folds).

    If `rough`, a fold may give only the logits of the rows that it leaves out, and less exactly.
    """

    def __init__(self, scaler: Scaler, labels: Tensor, train: Tensor, rough: bool = False) -> None:
        self.scaler, self.labels, self.train = scaler, labels, train
        self._used = train.any(1, keepdim=True)
        moments, folds = scaler.moments(torch.cat([train, self._used], 1)), train.shape[1]
        self._moments, self._overall = moments.of(list(range(folds))), moments.of([folds])
        self.most_columns = max(_CELLS // len(labels), _FEWEST_COLUMNS)
        self._costs = Costs(scaler.features, len(labels), labels.shape[1], scaler.C)
        is_small = (~train).sum(0) <= leave_out.MOST_ROWS
        self._rough = (self._can_share & is_small).nonzero()[:, 0].tolist() if rough else []

    def batches(self) -> Iterator[list[int]]:
        """Group the folds. With few label vectors they share a design; with many, none do."""
        folds, vectors = self.train.shape[1], self.labels.shape[1]
        size = max(1, self.most_columns // vectors)
        together, alone = self._costs.least(min(size, folds)), self._costs.least(1)
        sharing = self._can_share.nonzero()[:, 0].tolist() if together < alone else []
        sharing = [fold for fold in sharing if fold not in self._rough]
        yield from (sharing[start : start + size] for start in range(0, len(sharing), size))
        yield from ([fold] for fold in range(folds) if fold not in sharing)

    @property
    def _can_share(self) -> Tensor:
        return ((self.ratios == 0) | (self.ratios > _LEAST_VARIANCE_RATIO)).all(0)

    @cached_property
    def ratios(self) -> Tensor:
        """Each feature's variance in each fold over that in all the folds' rows, and then a 1."""
        overall = self._overall.variance
        ratios = torch.where(overall > 0, self._moments.variance / overall, 0).float()
        return torch.cat([ratios, torch.ones_like(ratios[:1])])

    def of(self, folds: list[int]) -> tuple[Tensor, int]:
        """Return logits of shape (rows, folds, label vectors), and the unconverged fits' count."""
        train = self.train[:, folds]
        if folds[0] in self._rough and (logits := self._corrected(folds[0])) is not None:
            return logits[:, None], 0
        if len(folds) == 1:
            return self._fit(train, self._moments.of(folds), None)
        return self._fit(train, self._overall, self.ratios[:, folds])

    @cached_property
    def _near(self) -> Tensor | None:
        """The logits of the fit on all rows, which each fold starts from."""
        if self.train.shape[1] <= 2 or not self._overall.variance.any():
            return None
        design, penalty = self.scaler.design(self._overall, compact=True)
        return design.logits(self._on_all_rows(design, penalty)[1])

    def _on_all_rows(self, design: Design, penalty: Tensor) -> tuple[Problems, Tensor]:
        problems = Problems(self.labels, balanced_weights(self.labels, self._used), penalty)
        return problems, rough_fit(design, problems)

    def _corrected(self, fold: int) -> Tensor | None:
        """Correct the fit on all rows to this fold's, or return None if that fails."""
        train, ratios = self.train[:, [fold]], self.ratios[:, [fold]]
        if not ratios[:-1].any():
            return None
        (solver, penalty), left_out = self._leave_out, (~train).nonzero()[:, 0]
        # A feature that is constant in the fold repeats the intercept, so any penalty zeroes it.
        penalty = penalty * torch.where(ratios > 0, ratios, 1)
        logits = torch.zeros_like(self.labels)
        for start in range(0, logits.shape[1], self.most_columns):
            columns = slice(start, start + self.most_columns)
            labels = self.labels[:, columns]
            weights = balanced_weights(labels, train)
            corrected = solver.solve(Problems(labels, weights, penalty), left_out, columns)
            if corrected is None:
                return None
            logits[left_out, columns] = corrected * weights.amax(0).sign()
        return logits

    @cached_property
    def _leave_out(self) -> tuple[LeaveOutSolver, Tensor]:
        """The solver, and the penalty of its design."""
        design, penalty = self.scaler.design(self._overall, compact=False)
        return LeaveOutSolver(design, *self._on_all_rows(design, penalty)), penalty

    def _fit(self, train: Tensor, scaling: Moments, ratios: Tensor | None) -> tuple[Tensor, int]:
        """Fit folds on one design. To scale a feature is to scale its penalty, by `ratios`."""
        shape = (*train.shape, self.labels.shape[1])
        if not scaling.variance.any():
            return self.labels.new_zeros(shape), 0
        is_low_rank = self._costs.low_rank_pays(train.shape[1])
        logits = self._by_low_rank(train, scaling, ratios) if is_low_rank else None
        logits, unconverged = (logits, 0) if logits else self._by_inverse(train, scaling, ratios)
        return torch.cat(logits, dim=1).reshape(shape), unconverged

    def _by_low_rank(
        self, train: Tensor, scaling: Moments, ratios: Tensor | None
    ) -> list[Tensor] | None:
        """Return None if a fit does not converge."""
        design, penalty = self.scaler.design(scaling, compact=False)
        used = train.any(1).nonzero()[:, 0]
        solver, logits = LowRankSolver(design.take(used), penalty, train[used]), []
        for problems, _ in self._problems(train, used, penalty, ratios):
            if (weights := solver.solve(problems)) is None:
                return None
            logits.append(_logits(design, problems, weights))
        return logits

    def _by_inverse(
        self, train: Tensor, scaling: Moments, ratios: Tensor | None
    ) -> tuple[list[Tensor], int]:
        near = self._near
        design, penalty = self.scaler.design(scaling, compact=ratios is None)
        used = train.any(1).nonzero()[:, 0]
        solver = Solver(design.take(used), _TOLERANCE if ratios is None else SHARED_TOLERANCE)
        logits, unconverged = [], 0
        for problems, vector in self._problems(train, used, penalty, ratios):
            start = None if near is None else _cells(near, used, vector)
            weights, left = solver.solve(problems, start)
            unconverged += left
            logits.append(_logits(design, problems, weights))
        return logits, unconverged

    def _problems(
        self, train: Tensor, used: Tensor, penalty: Tensor, ratios: Tensor | None
    ) -> Iterator[tuple[Problems, Tensor]]:
        """Yield the fits on the rows `used`, some at a time, with each one's label vector."""
        vectors = self.labels.shape[1]
        every = torch.arange(train.shape[1] * vectors, device=train.device)
        for columns in every.tensor_split(-(-len(every) // self.most_columns)):
            fold, vector = columns // vectors, columns % vectors
            targets = _cells(self.labels, used, vector)
            if ratios is None:
                yield Problems(targets, balanced_weights(targets, train[used]), penalty), vector
                continue
            free = ratios[:, fold] > 0
            problems = Problems(
                labels=targets,
                row_weights=balanced_weights(targets, _cells(train, used, fold)),
                penalty=penalty * torch.where(free, ratios[:, fold], 1),
                free=free.float(),
            )
            yield problems, vector


def _logits(design: Design, problems: Problems, weights: Tensor) -> Tensor:
    # A fold with no varying feature scores exactly 0, not the rounding of its intercept.
    if problems.free is not None:
        weights[-1] *= problems.free[:-1].amax(0)
    return design.logits(weights)


def _cells(matrix: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return matrix.index_select(0, rows).gather(1, columns.expand(len(rows), -1))
