"""The squared loss that stands in for the probe in large nulls."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from support import QUICK, giver_taker_corpus, pair_table, planted

from edgeprobe.experiments.probing import Probing
from edgeprobe.probes import linear
from edgeprobe.probes.features import Columns, as_matrix, pair_features
from edgeprobe.probes.folds import assign_folds, leave_out
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.probes.ridge import RidgeProbe
from edgeprobe.settings import Settings
from edgeprobe.store.checkpoints import Checkpoints

TRAJECTORIES, ROLES = giver_taker_corpus(30)
TABLE = pair_table(TRAJECTORIES)
LABELS, FOLDS = TABLE.labels("direct"), leave_out(assign_folds(TABLE.group, 4))
VECTORS = planted(ROLES, strength=1).reshape(len(ROLES), -1).astype(np.float32)
FEATURES = pair_features(VECTORS, TABLE.rows)


@pytest.fixture
def ridge():
    return RidgeProbe(0.01, torch.device("cpu"), Checkpoints())


def test_logits_are_those_of_scikit_learns_ridge(ridge):
    flags = Columns(np.eye(6, dtype=np.float32), TABLE.j, unscaled_C=1.0)
    scaled = scale(as_matrix(FEATURES).astype(float))
    # One probe for both, which must not take the first's inverse for the second's.
    for features, rows in (
        (FEATURES, scaled),
        ([*FEATURES, flags], np.hstack([scaled, 10 * as_matrix([flags])])),
    ):
        ours = ridge.out_of_fold(features, LABELS, FOLDS)
        for train, test in FOLDS:
            rate = LABELS[train].mean()
            targets = 2 * (LABELS[train] - rate) / (rate * (1 - rate))
            expected = Ridge(alpha=8 / 0.01).fit(rows[train], targets).predict(rows[test])
            np.testing.assert_allclose(ours[test], expected, atol=0.005)


def test_a_folds_own_labels_do_not_reach_its_scores(ridge):
    own = FOLDS[0].test
    logits = ridge.out_of_fold(FEATURES, np.column_stack([LABELS, LABELS ^ own, own]), FOLDS)
    np.testing.assert_allclose(logits[own, 0], logits[own, 1], atol=1e-5)
    assert not logits[own, 2].any()
    assert np.ptp(logits[~own, :2], axis=1).max() > 0.2


def test_constant_features_score_zero(ridge):
    constant = pair_features(np.ones_like(VECTORS), TABLE.rows)
    assert not ridge.out_of_fold(constant, LABELS, FOLDS).any()


def test_a_large_null_fits_the_observed_labels_as_it_does_the_shuffled(monkeypatch, ridge):
    def nulls():
        study = Probing(TABLE, VECTORS, Settings(**QUICK, folds=4), LinearProbe())
        return study.residual.nulls(), +study.probe.notes

    exact, notes = nulls()
    assert not notes
    monkeypatch.setattr(linear, "_MOST_OPERATIONS", 0)
    large, notes = nulls()
    assert notes == {linear.SQUARED_LOSS: 2}
    observed = roc_auc_score(LABELS, ridge.out_of_fold(FEATURES, LABELS, FOLDS))
    for kind, null in large.items():
        assert null["observed"] == pytest.approx(observed) != exact[kind]["observed"]
        np.testing.assert_allclose(null["aurocs"], exact[kind]["aurocs"], atol=0.03)


@pytest.mark.parametrize(
    ("calls", "width", "pairs", "folds", "stands_in"),
    [
        (400, 5120, 1148, 105, False),
        (750, 2048, 3365, 113, False),
        (3700, 5120, 9700, 20, True),
        (12_000, 5120, 50_000, 20, False),
    ],
    ids=["the paper's retail", "our retail", "ToolHop", "too many pairs for an inverse"],
)
def test_only_large_nulls_have_a_stand_in(calls, width, pairs, folds, stands_in):
    part = Columns(np.broadcast_to(np.float32(0), (calls, width)), np.arange(pairs) % calls)
    stand_in = LinearProbe().stand_in([part, part], leave_out(np.arange(pairs) % folds))
    assert (stand_in is not None) == stands_in
