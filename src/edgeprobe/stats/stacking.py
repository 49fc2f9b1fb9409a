"""Combining scorers' out-of-fold logits into one calibrated forecast, and scoring that in bits.

A scorer enters as one column, however many features it read, and with a weight that cannot be
negative. So a useless one gets a weight at or near zero, and costs the forecast next to nothing.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from edgeprobe.errors import Untestable
from edgeprobe.results.finding import Contrast
from edgeprobe.stats.bootstrap import Bootstrap, Draws, Scores
from edgeprobe.utils.arrays import Bools, Floats, Ints

# On standardised columns. It is only there to keep the weights of equal columns finite.
RIDGE = 0.01
_MOST_STEPS, _TOLERANCE = 60, 1e-7
_SAME_LOGIT = 1e-5


def bits(labels: Bools, logits: Floats) -> Floats:
    """Return each row's log-loss, in bits."""
    losses: Floats = np.logaddexp(0, np.where(labels, -logits, logits)) / np.log(2)
    return losses


def stack(
    labels: Bools, inner_folds: Ints, baselines: Sequence[Scores], scorers: Sequence[Scores] = ()
) -> Scores:
    """Return out-of-fold logits of a logistic regression on these scores.

    The weights for inner fold h are fitted on the other folds, as scored by probes that never saw
    h. So no label of h reaches its own forecast. The baselines' weights may have either sign.
    """
    members = [*baselines, *scorers]
    nested = [member.inner for member in members if member.inner is not None]
    if len(nested) < len(members):
        raise Untestable("a forecast needs three groups, to be calibrated apart from its test")
    outer = np.column_stack([member.values for member in members])
    is_bounded = np.arange(len(members)) >= len(baselines)
    count = int(inner_folds.max()) + 1
    values, inner = np.empty(len(labels)), np.full((len(labels), count), np.nan)
    start = None
    for h in range(count):
        known, folds = inner_folds != h, inner_folds[inner_folds != h]
        columns = np.column_stack([scores[known, h] for scores in nested])
        mean, spread = columns.mean(0), columns.std(0)
        spread[spread < 1e-6] = np.inf
        design = _with_intercept((columns - mean) / spread)
        # Fit g also leaves out fold g, which the intervals need. Fit h has all these rows.
        trains = folds != np.arange(count)[:, None]
        weights = fit_logistic(design, labels[known], trains, np.r_[is_bounded, False], start)
        values[~known] = _with_intercept((outer[~known] - mean) / spread) @ weights[h]
        inner[known, h] = (design * weights[folds]).sum(1)
        start = weights[h]
    return Scores(values, inner)


def loss(labels: Bools, forecast: Scores, bootstrap: Bootstrap) -> Draws:
    """Return the mean log-loss in bits, with its resamples."""
    return bootstrap.mean(lambda logits: bits(labels, logits), np.arange(len(labels)), forecast)


def contrast(
    labels: Bools, baseline: Scores, with_scorer: Scores, bootstrap: Bootstrap
) -> Contrast:
    # Where the scorer got no weight, the two forecasts differ only by the fits' last digits.
    if np.abs(with_scorer.values - baseline.values).max() < _SAME_LOGIT:
        with_scorer = baseline
    before, after = (loss(labels, side, bootstrap) for side in (baseline, with_scorer))
    theirs, ours = (bootstrap.auroc(labels, side) for side in (baseline, with_scorer))
    return Contrast(
        scorer=ours.point,
        baseline=theirs.point,
        gain=ours.minus(theirs),
        bits=before.minus(after),
        baseline_bits=before.point,
        least_found=None,
    )


def best_forecast(labels: Bools, columns: Floats) -> Floats:
    """Return the logits of a logistic regression on a few columns, fitted to these very rows."""
    design, every = _with_intercept(columns), np.ones((1, len(labels)), bool)
    logits: Floats = (
        design @ fit_logistic(design, labels, every, np.zeros(design.shape[1], bool))[0]
    )
    return logits


def fit_logistic(
    design: Floats, labels: Bools, trains: Bools, is_bounded: Bools, start: Floats | None = None
) -> Floats:
    """Fit many small logistic regressions at once, by Newton's method.

    Args:
        design: (rows, k).
        trains: (fits, rows), the rows of each fit.
        is_bounded: (k,), the weights that cannot be negative.
        start: (k,), weights to begin from, which changes only the speed.

    Returns:
        The weights, (fits, k).
    """
    size, taken = design.shape[1], trains.astype(float)
    targets, eye = smoothed(labels, trains), np.eye(size)
    products = (design[:, :, None] * design[:, None]).reshape(len(design), -1)
    weights = np.tile(np.zeros(size) if start is None else start, (len(trains), 1))
    for _ in range(_MOST_STEPS):
        chances = expit(weights @ design.T)
        gradient = ((chances - targets) * taken) @ design + RIDGE * weights
        curvature = ((chances * (1 - chances) * taken) @ products).reshape(-1, size, size)
        step = _newton_step(curvature + RIDGE * eye, gradient, is_bounded & (weights <= 0))
        # The loss bends by at most e^change along a step, so this shortened one always descends.
        change = np.maximum((np.abs(step @ design.T) * taken).max(1), 1e-12)
        length = np.where(change > 1, np.log1p(change) / change, 1)
        # A step stops where the first bounded weight reaches zero.
        room = np.full(weights.shape, np.inf)
        np.divide(weights, -step, out=room, where=is_bounded & (step < 0))
        length = np.minimum(length, room.min(1))[:, None]
        weights = np.where(room <= length, 0, weights + length * step)
        if (-gradient * step).sum(1).max() < _TOLERANCE:
            break
    return weights


def smoothed(labels: Bools, trains: Bools) -> Floats:
    """Return Platt's targets, (fits, rows). They keep a fit with no errors from being certain."""
    positives, negatives = ((trains & side).sum(1, keepdims=True) for side in (labels, ~labels))
    targets: Floats = np.where(labels, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    return targets


def _newton_step(hessian: Floats, gradient: Floats, is_at_zero: Bools) -> Floats:
    """Return each fit's step, in which a weight that is at its bound may rise but not fall."""
    is_held, eye = is_at_zero & (gradient >= 0), np.eye(gradient.shape[1])
    while True:
        free = ~is_held
        system = np.where(free[:, :, None] & free[:, None], hessian, eye)
        step: Floats = -np.linalg.solve(system, (gradient * free)[..., None])[..., 0]
        if not (falls := is_at_zero & (step < 0)).any():
            return step
        is_held |= falls


def _with_intercept(columns: Floats) -> Floats:
    return np.column_stack([columns, np.ones(len(columns))])
