"""Many logistic regressions on one design at once, by preconditioned conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from edgeprobe.probes.design import Design
from edgeprobe.probes.matrices import COLUMN_STEP, invert_, product

# Each round starts with a new preconditioner. The first ones of a cold start are soon out of date.
_ROUNDS = (60, 60, 100, 100, 200, 200)
_COLD_ROUNDS = (6, 12)
# A start for other fits need not be exact, and so keeps its first preconditioner.
_START_TOLERANCE, _START_STEPS = 0.02, 30

# A preconditioner: from some fits' numbers and gradients to their directions.
InverseTimes = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Problems:
    """Each column is a fit: minimise Σ weight · log-loss + ½ Σ penalty · w²."""

    labels: Tensor
    row_weights: Tensor
    # This and the next have one column, or one for each fit.
    penalty: Tensor
    # Zero where a feature is constant in the column's training rows, and so must stay out.
    free: Tensor | None = None

    def columns(self, kept: Tensor) -> "Problems":
        def cut(part: Tensor) -> Tensor:
            is_shared = part.shape[1] < self.labels.shape[1]
            return part if is_shared else _columns(part, kept)

        free = None if self.free is None else cut(self.free)
        return Problems(cut(self.labels), cut(self.row_weights), cut(self.penalty), free)

    def freed(self, weights: Tensor) -> Tensor:
        return weights if self.free is None else weights.mul_(self.free)


def balanced_weights(labels: Tensor, train: Tensor) -> Tensor:
    """Weight rows as scikit-learn's "balanced" does, or all zero where a class is missing."""
    train = train.to(labels.dtype)
    rows, positives = train.sum(0), (labels * train).sum(0)
    half = rows / 2 * ((positives > 0) & (positives < rows))
    no, yes = (half / count.clamp(min=1) for count in (rows - positives, positives))
    return torch.lerp(no, yes, labels).mul_(train)


class Solver:
    """A batch of fits that has a warm start takes over the first preconditioner of the last."""

    def __init__(self, design: Design, tolerance: float) -> None:
        """Set the Newton decrement under which a column has converged."""
        self._design, self._tolerance = design, tolerance
        self._first: tuple[Tensor, Tensor] | None = None

    def solve(self, problems: Problems, near: Tensor | None) -> tuple[Tensor, int]:
        """Return the weights, and how many columns did not converge.

        `near` holds the logits of a like fit. As the objective is convex, only speed changes.
        """
        solution = problems.labels.new_zeros(len(problems.penalty), problems.labels.shape[1])
        active = problems.row_weights.sum(0).nonzero()[:, 0]
        if not len(active):
            return solution, 0
        problems = problems.columns(active)
        if near is None:
            weights = _columns(solution, active)
        else:
            weights = self._step_from(problems, _columns(near, active))
        for number, iterations in enumerate(_COLD_ROUNDS + _ROUNDS if near is None else _ROUNDS):
            # An inverse can take a gigabyte, so the last one goes before the next is made.
            if number or near is None:
                self._first = None
            weights, left = self._round(problems, weights, iterations)
            solution.index_copy_(1, active, weights)
            if not len(left):
                return solution, 0
            active, problems, weights = active[left], problems.columns(left), weights[:, left]
        return solution, len(active)

    def _round(self, problems: Problems, weights: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
        design = self._design
        _, inverse = self._first or precondition(design, problems, design.logits(weights).sigmoid())
        return descend(design, problems, weights, _alike(inverse), iterations, self._tolerance)

    def _step_from(self, problems: Problems, logits: Tensor) -> Tensor:
        """Take one Newton step, with the columns' mean curvature."""
        chance = logits.sigmoid()
        curvature, inverse = self._first = self._first or precondition(
            self._design, problems, chance
        )
        pull = (problems.labels - chance).mul_(problems.row_weights)
        pull.addcmul_(curvature[:, None], logits)
        return problems.freed(product(inverse, self._design.gradient(pull)))


def rough_fit(design: Design, problems: Problems) -> Tensor:
    """Return weights that are close enough to start other fits from."""
    zeros = problems.labels.new_zeros(len(problems.penalty), problems.labels.shape[1])
    if not problems.row_weights.any():
        return zeros
    _, inverse = precondition(design, problems, torch.full_like(problems.labels, 0.5))
    return descend(design, problems, zeros, _alike(inverse), _START_STEPS, _START_TOLERANCE)[0]


def _alike(inverse: Tensor) -> InverseTimes:
    return lambda _, gradient: product(inverse, gradient)


def descend(
    design: Design,
    problems: Problems,
    weights: Tensor,
    inverse_times: InverseTimes,
    iterations: int,
    tolerance: float,
) -> tuple[Tensor, Tensor]:
    """Return the new weights, and the unconverged columns."""
    descent = Descent(design, problems, weights, design.logits(weights))
    result = torch.empty_like(weights)
    for _ in range(iterations):
        descent.step(partial(inverse_times, descent.live))
        live, weights = descent.live, descent.weights
        if not descent.keep(~(descent.decrement < tolerance**2)):
            break
        if len(descent.live) < len(live):
            result.index_copy_(1, live, weights)
    result.index_copy_(1, descent.live, descent.weights)
    return result, descent.live[~(descent.decrement < tolerance**2)]


class _Step(NamedTuple):
    direction: Tensor
    gradient: Tensor


class Descent:
    """Polak–Ribière steps for many fits. Each array has a column for each fit that is `live`."""

    def __init__(self, design: Design, problems: Problems, weights: Tensor, logits: Tensor) -> None:
        self._design, self.problems, self.weights, self.logits = design, problems, weights, logits
        self.live = torch.arange(weights.shape[1], device=weights.device)
        # The square of the Newton decrement before the last step.
        self.decrement = weights.new_ones(weights.shape[1])
        self._last: _Step | None = None

    @cached_property
    def _chance(self) -> Tensor:
        return self.logits.sigmoid()

    @cached_property
    def errors(self) -> Tensor:
        """The loss's gradient in the logits."""
        return (self._chance - self.problems.labels).mul_(self.problems.row_weights)

    def step(self, inverse_times: Callable[[Tensor], Tensor]) -> None:
        design, problems = self._design, self.problems
        gradient = design.gradient(self.errors).addcmul_(problems.penalty, self.weights)
        direction = problems.freed(inverse_times(problems.freed(gradient)))
        decrement = _dot(gradient, direction)
        if self._last:
            momentum = decrement - _dot(self._last.gradient, direction)
            momentum /= self.decrement.clamp(min=1e-30)
            direction.addcmul_(self._last.direction, momentum.clamp(min=0))

        change = design.logits(direction)
        weighted = change * problems.row_weights
        bend = _spread(self._chance).mul_(weighted).mul_(change).sum(0)
        bend += (problems.penalty * direction).mul_(direction).sum(0)
        step = -_dot(gradient, direction) / bend.clamp(min=1e-30)
        # The curvature grows by at most e^|change|, so this shortened step always descends.
        reach = (step.abs() * weighted.sign_().mul_(change).amax(0)).clamp(min=1e-6)
        step *= torch.where(reach > 1, reach.log1p() / reach, 1)
        self.weights.addcmul_(direction, step)
        self.logits.addcmul_(change, step)
        self.decrement, self._last = decrement, _Step(direction, gradient)
        self._forget_errors()

    def keep(self, going: Tensor) -> bool:
        """Go on with at least the columns that are `going`, and say whether there are any."""
        count = int(going.sum())
        # oneDNN compiles a kernel for each shape, so there should be few.
        size = -(-count // COLUMN_STEP) * COLUMN_STEP
        # Dropping columns copies every array, so wait until it pays.
        if 0 < size <= 0.75 * len(going):
            kept = (~going).byte().argsort(stable=True)[:size].sort().values
            self.live, self.decrement = self.live[kept], self.decrement[kept]
            self.problems = self.problems.columns(kept)
            self.weights, self.logits = _columns(self.weights, kept), _columns(self.logits, kept)
            self._last = self._last and _Step(*(_columns(part, kept) for part in self._last))
            self._forget_errors()
        return count > 0

    def _forget_errors(self) -> None:
        for name in ("_chance", "errors"):
            vars(self).pop(name, None)


def precondition(design: Design, problems: Problems, chance: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows' mean curvature, and the inverse Hessian that it gives."""
    curvature = _spread(chance).clamp_(min=1e-5).mul_(problems.row_weights).mean(1)
    hessian = design.hessian(curvature)
    # The small boost keeps the matrix positive definite through float32 rounding.
    hessian.diagonal().mul_(1 + 1e-4).add_(problems.penalty.mean(1))
    return curvature, invert_(hessian)


def _spread(chance: Tensor) -> Tensor:
    return torch.addcmul(chance, chance, chance, value=-1)


def _columns(matrix: Tensor, kept: Tensor) -> Tensor:
    """Select the columns `kept`, which ascend."""
    if len(kept) == matrix.shape[1]:
        return matrix
    return matrix.gather(1, kept.expand(len(matrix), -1))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0)
