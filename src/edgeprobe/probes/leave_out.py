"""Fits that leave out a few rows, found as corrections to the fit on all rows.

A permutation null refits hundreds of label vectors in each of a hundred folds, and needs only the
logits of the rows left out. All folds share one inverse Hessian, from which Woodbury's identity
takes those rows. That gives a close start, and the effect of a last step, at almost no cost.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from edgeprobe.probes.design import Design
from edgeprobe.probes.matrices import product
from edgeprobe.probes.solver import Descent, Problems, precondition

# Past so many rows left out, their own products cost more than they save.
MOST_ROWS = 512
# Under a weaker penalty, one group moves a fit too far for a correction to be close.
MOST_C = 0.1
# A fit ends when one more step would move no logit that is left out by this share of the logits'
# spread, and its Newton decrement is under this share of the one that leaving them out caused.
_TOLERANCE, _DECREMENT_SHARE = 0.06, 0.25
# The gradient's products with so many random directions give the decrement, within about a sixth.
_DIRECTIONS = 16
_MOST_STEPS = 30


class LeaveOutSolver:
    def __init__(self, design: Design, overall: Problems, weights: Tensor) -> None:
        """Take the problems on all rows, and the weights that solve them."""
        self._design, self._weights, self._logits = design, weights, design.logits(weights)
        chance = self._logits.sigmoid()
        self._curvature, self._inverse = precondition(design, overall, chance)
        self._misses, self._row_weights = chance - overall.labels, overall.row_weights
        self._tolerance = _TOLERANCE * self._logits.std(0)
        # Random directions whose covariance is the Hessian.
        scales = torch.cat([self._curvature[:, None], overall.penalty]).sqrt()
        draws = torch.randn(len(scales), _DIRECTIONS, generator=torch.Generator().manual_seed(0))
        of_rows, of_penalty = (scales * draws.to(scales.device)).tensor_split([len(chance)])
        self._directions = (design.gradient(of_rows) + of_penalty).T

    def solve(self, problems: Problems, left_out: Tensor, columns: slice) -> Tensor | None:
        """Return the logits of the rows `left_out`, or None if a fit does not converge.

        `problems` are those of the overall ones in `columns`, with no weight on these rows.
        """
        design, count = self._design, len(left_out)
        rows = torch.cat([pad(design.rows(left_out), (0, 1), value=1), self._directions])
        # These times the inverse Hessian: that of all rows, and then this fold's.
        overall = product(self._inverse, rows.T)
        removed = (overall[:, :count] * self._curvature[left_out]).T
        leverage = removed @ rows.T
        identity = torch.eye(count, device=rows.device)
        added, _ = torch.linalg.solve_ex(identity - leverage[:, :count], leverage)
        on_weights = torch.addmm(overall, overall[:, :count], added)
        on_logits = design.logits(on_weights)

        def inverse_times(gradient: Tensor) -> Tensor:
            overall_step = product(self._inverse, gradient)
            return overall_step.addmm_(on_weights[:, :count], removed @ gradient)

        def step_along(errors: Tensor, penalised: Tensor) -> Tensor:
            """Return the Newton step's product with each of `rows`."""
            return (on_logits.T @ errors).addmm_(on_weights.T, penalised)

        misses, weights = self._misses[:, columns], self._weights[:, columns]
        undone = misses[left_out] * self._row_weights[left_out, columns]
        first_move = on_logits[left_out, :count] @ undone
        first_square = (first_move * undone).sum(0).clamp(min=1e-30)
        # The start neglects the fold's own class weights and scaling, which pull this much.
        neglected = step_along(misses * problems.row_weights, problems.penalty * weights)[count:]
        neglected.addmm_(on_logits[left_out, count:].T, undone)
        weights = torch.addmm(weights, on_weights[:, :count], undone)
        logits = torch.addmm(self._logits[:, columns], on_logits[:, :count], undone)
        descent, scores = Descent(design, problems, weights, logits), torch.empty_like(undone)
        for step in range(_MOST_STEPS):
            live, penalised = descent.live, descent.problems.penalty * descent.weights
            moves, samples = step_along(descent.errors, penalised).tensor_split([count])
            share = (samples * (samples if step else samples - neglected)).mean(0)
            share /= first_square[live]
            # Steps always fall short along the first move, by the squared decrement. Unless that
            # is added, each row keeps a trace of its own label, and the null's mean rises.
            scores[:, live] = descent.logits[left_out] - moves + first_move[:, live] * share
            is_still = moves.abs().amax(0) <= self._tolerance[columns][live]
            if not descent.keep(~(is_still & (share <= _DECREMENT_SHARE**2))):
                return scores
            descent.step(inverse_times)
        return None
