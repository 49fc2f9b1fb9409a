"""The stacked forecast, against plain fits."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import log_loss

from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import columns_of
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.settings import Settings
from edgeprobe.stats.stacking import RIDGE, bits, fit_logistic, smoothed, stack


@pytest.mark.parametrize("noise", [0, 0.3, 3])
def test_newtons_method_finds_the_bounded_optimum(noise):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(400, 6))
    design[:, 4] = design[:, 0] + rng.normal(size=400) / 100
    labels = design @ [2, -1, -2, 1, 0, 0] + noise * rng.logistic(size=400) > 0
    trains, is_bounded = rng.random((5, 400)) < 0.8, np.arange(6) >= 2
    fitted = fit_logistic(design, labels, trains, is_bounded)
    for weights, train, targets in zip(fitted, trains, smoothed(labels, trains), strict=True):

        def objective(w, rows=design[train], y=targets[train]):
            return (np.logaddexp(0, rows @ w) - y * (rows @ w)).sum() + RIDGE * w @ w / 2

        bounds = [(0 if bounded else None, None) for bounded in is_bounded]
        plain = minimize(objective, np.zeros(6), bounds=bounds, tol=1e-13)
        assert objective(weights) <= plain.fun + 1e-6
        assert (weights[is_bounded].min(), weights[2]) == (0, 0)


def test_bits_are_the_log_loss():
    logits, labels = np.array([-2.0, 0.0, 3.0]), np.array([True, False, True])
    plain = log_loss(labels, 1 / (1 + np.exp(-logits))) / np.log(2)
    assert bits(labels, logits).mean() == pytest.approx(plain)


def test_no_label_reaches_its_own_forecast():
    rng, groups = np.random.default_rng(0), np.arange(300) // 10
    features = rng.normal(size=(300, 8))
    crossfit = CrossFit(groups, Settings(), LinearProbe())

    def forecast(labels):
        baseline, scorer = (
            crossfit.scores([columns_of(part)], labels[:, None]) for part in np.hsplit(features, 2)
        )
        return stack(labels, crossfit.inner_folds, baseline, scorer).values

    labels = features[:, [0, 7]].sum(1) + rng.normal(size=300) > 0
    change = np.abs(forecast(labels) - forecast(labels ^ (groups == 3)))
    assert change[groups == 3].max() < 0.02 < 0.2 < change[groups != 3].max()
