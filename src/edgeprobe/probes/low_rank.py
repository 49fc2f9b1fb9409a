"""Fits on wide features, whose whole Hessian would take longer to invert than all their steps.

A model's vectors are ill-conditioned mostly through a few leading directions. So the preconditioner
is the inverse Hessian along those, and one number for all the others. Only the speed depends on it.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from edgeprobe.probes.design import Design
from edgeprobe.probes.features import Features
from edgeprobe.probes.matrices import product
from edgeprobe.probes.operands import Operand
from edgeprobe.probes.solver import Problems, descend

# A part up to this wide is taken whole, and a wider one along at most so many directions.
_NARROW, _MOST_DIRECTIONS = 256, 240
# Under a weaker penalty, the other directions are too ill-conditioned as well.
_MOST_C, _MOST_UNSCALED_C = 0.1, 1
# A fit has converged when its Newton decrement is under this, times the root of the rows' count.
_TOLERANCE = 3e-4
_MOST_STEPS = 150
# The last few leading directions tell the most curvature that the others can have.
_LAST_FEW = 16
# So many sets of rows have their Hessians in memory at once.
_SETS = 32


def rank(width: int) -> int:
    """Return how many leading directions stand for a part, or 0 if it is taken whole."""
    return min(width // 8, _MOST_DIRECTIONS) if width > _NARROW else 0


def suits(features: Features, C: float) -> bool:
    wide = [part for part in features if rank(part.values.shape[1])]
    return bool(wide) and all(
        part.unscaled_C <= _MOST_UNSCALED_C if part.unscaled_C else C <= _MOST_C for part in wide
    )


def leading_directions(part: Operand, count: int, passes: int) -> Tensor:
    """Return orthonormal columns that span about what the first principal components do."""
    values = part.values
    places = torch.linspace(0, len(values) - 1, min(count, len(values)), device=values.device)
    directions = _orthonormal(values[places.long()].T)
    for _ in range(passes):
        directions = _orthonormal(part.transposed_times(part.times(directions)))
    return directions


def _orthonormal(columns: Tensor) -> Tensor:
    basis: Tensor = torch.linalg.qr(columns).Q
    return basis.contiguous()


class LowRankSolver:
    """Every fit starts from zero, and so keeps no trace of the rows that it leaves out."""

    def __init__(self, design: Design, penalty: Tensor, train: Tensor) -> None:
        """Take the design's own penalty, and masks of shape (rows, folds)."""
        self._design = design
        self._directions = {
            part: leading_directions(values, count, passes=1)
            for part, values in enumerate(design.operands)
            if (count := rank(design.widths[part]))
        }
        self._transposed = {part: basis.T.contiguous() for part, basis in self._directions.items()}
        parts = list(design.values)
        for part, basis in self._directions.items():
            parts[part] = design.operands[part].times(basis)
        reduced = Design(parts, design.index)
        self._widths = reduced.widths

        # Each fold has its own, or an outlier that it holds out would stall its fit.
        hessians = _hessians_at_zero(reduced, train)
        # The small boost keeps the matrices positive definite through float32 rounding.
        diagonals = hessians.diagonal(dim1=1, dim2=2).mul_(1 + 1e-4).split(self._widths, dim=1)
        for diagonal, of_part in zip(diagonals, penalty.split(design.widths), strict=True):
            diagonal.add_(of_part[0])
        self._scales = {part: 1 / _other_curvature(diagonals[part]) for part in self._directions}
        self._inverses = torch.cholesky_inverse(torch.linalg.cholesky(hessians))

    def solve(self, problems: Problems) -> Tensor | None:
        """Return the weights, or None if a fit does not converge.

        The problems go fold by fold, with as many for each.
        """
        rows, columns = problems.labels.shape
        zeros = problems.labels.new_zeros(len(problems.penalty), columns)
        inverse_times, tolerance = partial(self._inverse_times, columns), _TOLERANCE * rows**0.5
        weights, left = descend(
            self._design, problems, zeros, inverse_times, _MOST_STEPS, tolerance
        )
        return None if len(left) else weights

    def _inverse_times(self, columns: int, live: Tensor, gradient: Tensor) -> Tensor:
        pulls = gradient.split(self._design.widths)
        along = [
            product(self._transposed[part], pull) if part in self._directions else pull
            for part, pull in enumerate(pulls)
        ]
        # Fits that have ended get zeros, so that each fold has as many.
        every = gradient.new_zeros(columns, sum(self._widths)).index_copy_(
            0, live, torch.cat(along).T
        )
        solved = every.unflatten(0, (len(self._inverses), -1)) @ self._inverses
        steps = list(solved.flatten(0, 1)[live].T.contiguous().split(self._widths))
        for part, basis in self._directions.items():
            scale = self._scales[part]
            steps[part] = product(basis, steps[part] - scale * along[part])
            steps[part].add_(pulls[part], alpha=scale)
        return torch.cat(steps)


def _hessians_at_zero(design: Design, train: Tensor) -> Tensor:
    """Return (folds, width, width). Rows that train the same folds are added up only once."""
    packed = np.packbits(train.cpu().numpy(), axis=1)
    _, firsts, set_of = np.unique(packed, axis=0, return_index=True, return_inverse=True)
    sets = torch.as_tensor(set_of.ravel(), device=train.device)
    memberships, width = train[torch.as_tensor(firsts)].T.float(), sum(design.widths)
    sums = memberships.new_zeros(train.shape[1], width**2)
    for start in range(0, len(firsts), _SETS):
        numbers = range(start, min(start + _SETS, len(firsts)))
        rows = (pad(design.rows(sets == number), (0, 1), value=1) for number in numbers)
        squares = torch.stack([some.T @ some for some in rows])
        sums.addmm_(memberships[:, start : start + _SETS], squares.flatten(1))
    return sums.view(-1, width, width).div_(4)


def _other_curvature(diagonals: Tensor) -> float:
    """Return the one number that stands for the directions that do not lead."""
    usual = diagonals.median(0).values
    # Rounding leaves a little of the first directions among the others.
    return max(float(usual[-_LAST_FEW:].mean()), 1e-4 * float(usual.max()))
