import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import convergence_of

from edgeprobe import cross_validate
from edgeprobe.probes import costs, fits, low_rank, relational, solver
from edgeprobe.probes.crossfit import CrossFit
from edgeprobe.probes.features import Columns, as_matrix, columns_of, pair_features
from edgeprobe.probes.folds import assign_folds, leave_out
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.settings import Settings
from edgeprobe.utils.layers import pooled_layers


def problem(width, groups=12, seed=0):
    rng = np.random.default_rng(seed)
    pairs = np.concatenate([5 * g + np.column_stack(np.triu_indices(5, 1)) for g in range(groups)])
    factors = rng.normal(size=(5 * groups, 4))
    vectors = factors @ rng.normal(size=(4, width)) + rng.normal(size=(5 * groups, width))
    vectors = (vectors * rng.lognormal(size=width) + 50 * rng.normal(size=width)).astype(np.float32)
    labels = factors[pairs[:, 0], 0] + factors[pairs[:, 1], 1] > 0.8
    return vectors, pairs, labels, np.repeat(np.arange(groups), 10)


def reference(rows, labels, assigned, C=0.01, scale=True):
    logits, rows = np.zeros(len(labels)), rows.astype(float)
    for train, test in leave_out(assigned):
        exact = LogisticRegression(C=C, class_weight="balanced", tol=1e-10, max_iter=50_000)
        model = make_pipeline(StandardScaler(with_std=scale), exact)
        logits[test] = model.fit(rows[train], labels[train]).decision_function(rows[test])
    return logits


@pytest.fixture(params=["shared", "alone"])
def either_path(request, monkeypatch):
    def batches(self):
        folds = list(range(self.train.shape[1]))
        return [folds] if request.param == "shared" else [[fold] for fold in folds]

    monkeypatch.setattr(fits.Fits, "batches", batches)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("width", "C", "folds"), [(6, 0.01, None), (500, 0.01, None), (80, 1, 4)])
def test_logits_match_scikit_learn(width, C, folds):
    vectors, pairs, labels, groups = problem(width)
    both = np.column_stack([labels, np.random.default_rng(0).permutation(labels)])
    ours = cross_validate(vectors, pairs, both, groups, C, folds)
    rows = vectors[pairs].reshape(len(pairs), -1)
    for k in range(2):
        exact = reference(rows, both[:, k], assign_folds(groups, folds), C)
        assert np.abs(ours[:, k] - exact).max() < 0.02


def test_awkward_features_match_scikit_learn():
    vectors, pairs, labels, groups = problem(30)
    vectors[:, 0] = 3
    vectors[:, 1] = np.arange(60) < 5  # Constant once the first group is held out.
    vectors[5:10, 2] *= 30
    vectors[20:30] = vectors[30:40]
    dense = np.column_stack([pairs[:, 1] - pairs[:, 0], labels * (groups < 3)]).astype(float)
    features = [*pair_features(vectors, pairs), columns_of(dense)]
    ours = LinearProbe().out_of_fold(features, labels, leave_out(groups))
    exact = reference(as_matrix(features), labels, groups)
    np.testing.assert_allclose(ours, exact, atol=0.02, rtol=2e-3)


@pytest.mark.usefixtures("either_path")
def test_an_unscaled_block_has_its_own_penalty():
    _, _, labels, groups = problem(1)
    flags = (np.random.default_rng(0).random((120, 9)) < 0.2 + 0.3 * labels[:, None]).astype(float)
    ours = LinearProbe().out_of_fold(
        [Columns(flags, np.arange(120), 2.0)], labels, leave_out(groups)
    )
    assert np.abs(ours - reference(flags, labels, groups, C=2, scale=False)).max() < 0.02


def test_inner_scores_come_from_probes_that_saw_neither_block():
    vectors, pairs, labels, groups = problem(20)
    crossfit = CrossFit(groups, Settings(resamples=100), LinearProbe())
    (scores,) = crossfit.scores(pair_features(vectors, pairs), labels[:, None])
    kept = crossfit.inner_folds != 3
    exact = reference(
        vectors[pairs].reshape(120, -1)[kept], labels[kept], crossfit.inner_folds[kept]
    )
    assert np.abs(scores.inner[kept, 3] - exact).max() < 0.02
    assert np.isnan(scores.inner[~kept, 3]).all()


@pytest.mark.usefixtures("either_path")
def test_a_groups_own_labels_do_not_reach_its_scores():
    vectors, pairs, labels, groups = problem(500)
    both = np.column_stack([labels, labels ^ (groups == 4)])
    logits = cross_validate(vectors, pairs, both, groups)
    assert np.ptp(logits[groups == 4], axis=1).max() < 0.02
    assert np.ptp(logits[groups != 4], axis=1).max() > 0.2


@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_constant_features_score_exactly_a_half(jitter):
    vectors, pairs, labels, groups = problem(200)
    rng = np.random.default_rng(0)
    constant = rng.normal(size=200) + jitter * rng.normal(size=vectors.shape)
    logits = cross_validate(constant.astype(np.float32), pairs, labels, groups)
    assert not logits.any()
    assert roc_auc_score(labels, logits) == 0.5


def test_a_planted_signal_is_found_and_noise_is_not():
    vectors, pairs, labels, groups = problem(100, groups=80)
    assert roc_auc_score(labels, cross_validate(vectors, pairs, labels, groups)) > 0.95
    other, *_ = problem(100, groups=80, seed=1)
    assert abs(roc_auc_score(labels, cross_validate(other, pairs, labels, groups)) - 0.5) < 0.1


def test_trouble_is_reported(monkeypatch):
    vectors, pairs, labels, groups = problem(100)
    with pytest.warns(RuntimeWarning, match="one class.*: 1"):
        logits = cross_validate(vectors, pairs, labels & (groups == 0), groups.astype(str))
    assert not logits[groups == 0].any()
    monkeypatch.setattr(solver, "_ROUNDS", (1,))
    with pytest.warns(RuntimeWarning, match="did not converge"):
        cross_validate(vectors, pairs, labels, groups)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vectors", np.full((60, 3), np.nan)),
        ("pairs", np.full((120, 2), -1)),
        ("labels", np.full(120, 2)),
        ("groups", np.zeros(120)),
        ("C", 0),
        ("folds", 1),
    ],
)
def test_bad_arguments_are_named(name, value):
    arguments = dict(zip(("vectors", "pairs", "labels", "groups"), problem(3), strict=True))
    with pytest.raises(ValueError, match=name):
        cross_validate(**arguments | {name: value})


@pytest.fixture
def by_low_rank(monkeypatch):
    """Whether each of its batches converged."""
    monkeypatch.setattr(costs.Costs, "low_rank_pays", lambda *_, **__: True)
    return convergence_of(low_rank.LowRankSolver, monkeypatch)


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("most_steps", [150, 2])
def test_the_low_rank_solver_matches_scikit_learn_or_gives_way(
    monkeypatch, by_low_rank, most_steps
):
    monkeypatch.setattr(low_rank, "_MOST_STEPS", most_steps)
    vectors, pairs, labels, groups = problem(300, groups=30)
    vectors[:, 1] = np.arange(150) < 5  # Constant once the first group is held out.
    vectors[10:15] += 5 * vectors.std(0) * np.random.default_rng(1).normal(size=(5, 300))
    flags = np.random.default_rng(0).random((300, 400)) < 0.02
    features = [*pair_features(vectors, pairs), columns_of(pairs % 5), columns_of(flags * 1.0)]
    assigned, both = assign_folds(groups, 3), np.column_stack([labels, labels & (groups == 0)])
    ours = LinearProbe().out_of_fold(features, both, leave_out(assigned))
    assert set(by_low_rank) == {most_steps > 2}
    exact = reference(as_matrix(features), labels, assigned)
    np.testing.assert_allclose(ours[:, 0], exact, atol=0.03, rtol=2e-3)
    assert not ours[assigned == assigned[0], 1].any()


def test_low_rank_weights_apply_to_unscaled_features(by_low_rank):
    vectors, pairs, labels, _ = problem(300)
    weights, intercept = LinearProbe().weights(columns_of(vectors, pairs[:, 0]), labels)
    rows = vectors[pairs[:, 0]].astype(float)
    exact = LogisticRegression(C=0.01, class_weight="balanced", tol=1e-10)
    expected = make_pipeline(StandardScaler(), exact).fit(rows, labels).decision_function(rows)
    assert by_low_rank == [True]
    np.testing.assert_allclose(rows @ weights + intercept, expected, atol=0.02)


def test_each_size_gets_the_solver_that_suits_it():
    def two_parts(calls, width, unscaled_C=None):
        return [Columns(np.broadcast_to(0, (calls, width)), None, unscaled_C)] * 2

    def retail(vectors):
        return costs.Costs(two_parts(750, 1024), 3365, vectors, C=0.01)

    assert retail(200).corrected([30] * 113) < min(retail(200).least(113), retail(200).least(1))
    assert not retail(2).low_rank_pays(158)
    papers = costs.Costs(two_parts(400, 5120), 1148, 500, C=0.01)
    assert papers.least(1) < papers.corrected([11] * 105)
    assert not papers.low_rank_pays(1)
    for C, unscaled_C, pays in ((0.01, None, True), (1, None, False), (0.01, 100, False)):
        toolhop = costs.Costs(two_parts(3700, 5120, unscaled_C), 9700, 2, C)
        assert toolhop.low_rank_pays(65) == toolhop.low_rank_pays(1) == pays


@pytest.mark.usefixtures("either_path")
def test_large_shapes_match_scikit_learn_in_several_batches(monkeypatch):
    """Large enough for oneDNN's products."""
    monkeypatch.setattr(fits, "_CELLS", 1)
    monkeypatch.setattr(fits, "_FEWEST_COLUMNS", 20)
    vectors, pairs, labels, groups = problem(400, groups=80)
    rng = np.random.default_rng(0)
    many = np.column_stack([labels, *(rng.permutation(labels) for _ in range(49))])
    ours, rows = cross_validate(vectors, pairs, many, groups, folds=3), vectors[pairs]
    for k in (0, 49):
        exact = reference(rows.reshape(len(pairs), -1), many[:, k], assign_folds(groups, 3))
        assert np.abs(ours[:, k] - exact).max() < 0.02


@pytest.mark.usefixtures("either_path")
def test_wide_features_with_outliers_match_scikit_learn():
    vectors, pairs, labels, groups = problem(300)
    vectors[:, 1] = np.arange(60) < 5
    vectors[5:10, 2:6] *= [1.05, 1.2, 2, 3]
    ours = LinearProbe().out_of_fold(pair_features(vectors, pairs), labels, leave_out(groups))
    exact = reference(vectors[pairs].reshape(len(pairs), -1), labels, groups)
    np.testing.assert_allclose(ours, exact, atol=0.02, rtol=2e-3)


def test_fold_counts_and_pooled_layers():
    assert [Settings().fold_count(groups) for groups in (200, 201)] == [200, 20]
    assert Settings(folds="logo").fold_count(201) == 201
    assert pooled_layers(64) == [0, 14, 28, 41, 50, 57, 64]
    assert pooled_layers(30) == [0, 7, 13, 19, 23, 27, 30]


def test_the_bilinear_features_are_products_of_principal_components():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 400)) / np.arange(1, 401) ** 0.5 @ rng.normal(size=(400, 400))
    pairs = np.column_stack([np.arange(50), np.arange(50, 100)])
    exact = np.linalg.svd(StandardScaler().fit_transform(vectors))[0][:, : relational.RANK]
    outer = (exact[:50, :, None] * exact[50:100, None]).reshape(50, -1)
    ours = as_matrix(relational.bilinear(vectors, vectors, pairs))
    np.testing.assert_allclose(np.abs(ours), np.abs(outer), atol=1e-4)


def test_features_that_vary_in_one_group_only(either_path):
    # Where that group is left out, some of their variances round to just below zero.
    vectors, pairs, labels, groups = problem(200)
    vectors[5:, :40] = vectors[5, :40]
    plain = reference(vectors[pairs].reshape(len(pairs), -1), labels, groups)
    ours = cross_validate(vectors, pairs, labels, groups)
    assert np.abs(ours - plain)[groups > 0].max() < 0.02
    assert np.isfinite(ours).all()
