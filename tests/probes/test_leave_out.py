"""The nulls' rough fits, against the exact ones."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import convergence_of

from edgeprobe.probes import fits, leave_out
from edgeprobe.probes.features import as_matrix, columns_of, pair_features
from edgeprobe.probes.folds import Fold
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.utils.progress import silent

GROUPS = np.repeat(np.arange(40), 10)
FOLDS = [Fold(g != GROUPS, g == GROUPS) for g in range(40)]


def problem(rate=0.3):
    rng = np.random.default_rng(0)
    pairs = np.concatenate([5 * g + np.column_stack(np.triu_indices(5, 1)) for g in range(40)])
    vectors = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 150)) + rng.normal(size=(200, 150))
    vectors[:, 0] = np.arange(200) < 5  # Constant once the first group is left out.
    vectors[5:10, 1] *= 100  # Its variance is then far lower without the second.
    heavy_tails = rng.standard_t(3, size=(400, 20)).astype(np.float32)
    features = [*pair_features(vectors.astype(np.float32), pairs), columns_of(heavy_tails)]
    return features, rng.random((400, 60)) < rate


@pytest.fixture
def corrected(monkeypatch):
    """Whether each correction converged."""
    return convergence_of(leave_out.LeaveOutSolver, monkeypatch)


@pytest.mark.parametrize(
    ("rate", "C"), [(0.4, 0.01), (0.08, 0.01), (0.3, 1e-5), (0.3, leave_out.MOST_C)]
)
def test_a_nulls_aurocs_are_those_of_exact_fits(corrected, rate, C):
    features, labels = problem(rate)
    probe = LinearProbe(C)
    rough = np.hstack(probe.for_nulls(features, np.hsplit(labels, [20]), FOLDS, silent))
    assert sum(corrected) > 40
    exact = roc_auc_score(labels, probe.out_of_fold(features, labels, FOLDS), average=None)
    gaps = (roc_auc_score(labels, rough, average=None) - exact) / exact.std()
    assert np.abs(gaps).max() < 0.15
    assert abs(gaps.mean()) < 0.03


def test_corrections_converge_to_scikit_learns_fit(monkeypatch, corrected):
    monkeypatch.setattr(leave_out, "_TOLERANCE", 1e-3)
    monkeypatch.setattr(fits, "_CELLS", 1)
    monkeypatch.setattr(fits, "_FEWEST_COLUMNS", 25)
    features, labels = problem()
    ours = LinearProbe(rough=True).out_of_fold(features, labels, FOLDS)
    assert corrected == [True] * 39 * 3
    rows, exact = as_matrix(features).astype(float), {"class_weight": "balanced", "tol": 1e-9}
    for (train, test), k in zip(FOLDS, (0, 30, 59, 26), strict=False):
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, **exact))
        expected = model.fit(rows[train], labels[train, k]).decision_function(rows[test])
        np.testing.assert_allclose(ours[test, k], expected, atol=0.003, rtol=2e-3)


def test_a_correction_that_does_not_converge_gives_way_to_the_exact_fit(monkeypatch, corrected):
    monkeypatch.setattr(leave_out, "_TOLERANCE", 0)
    monkeypatch.setattr(leave_out, "_MOST_STEPS", 1)
    features, labels = problem()
    rough, exact = (
        LinearProbe(rough=r).out_of_fold(features, labels, FOLDS) for r in (True, False)
    )
    assert corrected == [False] * 39
    np.testing.assert_allclose(rough, exact, atol=0.005)


def test_a_fold_that_trains_on_one_class_scores_zero():
    features, labels = problem()
    labels[:, 0] = (GROUPS == 7) & labels[:, 0]
    logits = LinearProbe(rough=True).out_of_fold(features, labels, FOLDS)[:, 0]
    assert not logits[GROUPS == 7].any()
    assert logits[GROUPS != 7].all()
