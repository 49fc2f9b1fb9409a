"""What `open_run` gives, and a user's scorer on it."""

import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import HOSTILE, QUICK, giver_taker_corpus, noise, planted, pointing, write_run

from edgeprobe import EdgeprobeError, analyze, cross_validate, open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.utils.layers import pool

CORPUS, ROLES = giver_taker_corpus(20)


@pytest.fixture
def run(tmp_path):
    write_run(tmp_path, CORPUS, planted(ROLES, strength=1), attention=pointing())
    analyze(tmp_path, only=["direct", "random_label"], oracle="provided", folds=5, **QUICK)
    return open_run(tmp_path)


def saved(run):
    return json.loads((run.folder / "results.json").read_text())


def test_the_tables_and_arrays_line_up(run):
    calls, pairs = run.calls(), run.pairs()
    assert len(calls) == len(run.residuals()) == len(ROLES)
    assert pairs.direct.tolist() == (ROLES[pairs.source, 0] * ROLES[pairs.target, 1] > 0).tolist()
    for end, place in (("source", "i"), ("target", "j")):
        rows = calls.loc[pairs[end], ["trajectory", "group", "call"]]
        assert rows.values.tolist() == pairs[["trajectory", "group", place]].values.tolist()
    assert roc_auc_score(pairs.direct, run.attention()[:, 2, 0]) > 0.99
    scores = run.scores()["direct/pooled"]
    assert roc_auc_score(pairs.direct, scores) == pytest.approx(saved(run)["direct"]["auroc"])
    ends = pairs[["source", "target"]]
    again = cross_validate(pool(run.residuals()), ends, pairs.direct, pairs.group, folds=5)
    np.testing.assert_allclose(again, scores, atol=0.01)


def test_pairs_carry_their_evidence_and_reading_needs_no_torch(tmp_path):
    shop = shop_corpus(3)
    write_run(tmp_path, shop, noise(sum(len(t.steps()) for t in shop)))
    calls, pairs = open_run(tmp_path).calls(), open_run(tmp_path).pairs()
    assert [bool(evidence) for evidence in pairs.evidence] == pairs.direct.tolist()
    edge = pairs[pairs.direct].iloc[0]
    assert edge.evidence[0].value in calls.output[edge.source]
    assert edge.evidence[0].value in calls.arguments[edge.target].values()
    assert open_run(tmp_path).pairs("substring").direct.sum() > pairs.direct.sum()
    code = (
        "import sys, edgeprobe; edgeprobe.open_run('.').pairs(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_scikit_learns_version_of_our_probe_gets_our_score_interval_and_null(run):
    exact = LogisticRegression(C=0.01, class_weight="balanced")
    found = run.evaluate(make_pipeline(StandardScaler(), exact), name=HOSTILE.replace("/", ""))
    ours = saved(run)
    assert 0.6 < found["auroc"] < 0.95
    assert [found["auroc"], *found["ci"]] == pytest.approx(
        [ours["direct"]["auroc"], *ours["direct"]["ci"]], abs=0.005
    )
    swaps = (result["random_label"]["graph_swap"]["aurocs"] for result in (found, ours))
    np.testing.assert_allclose(*swaps, atol=0.005)
    assert list(ours["scorers"].values()) == [found]
    page = (run.folder / "report.html").read_text("utf-8")
    assert ("Your scorers" in page, "<img" in page) == (True, False)
    assert not hasattr(exact, "coef_")


def test_a_scorer_that_learns_by_heart_gains_nothing(run):
    pairs = run.pairs()
    features = np.random.default_rng(0).normal(size=(len(pairs), 30))
    found = run.evaluate(KNeighborsClassifier(1).fit(features, pairs.direct), features)
    assert found["ci"][0] < 0.5 < found["ci"][1]
    assert found["random_label"]["graph_swap"]["p"] > 0.05


def test_scorers_survive_an_analysis_and_mistakes_are_refused(run):
    assert run.evaluate(GaussianNB(), "attention")["auroc"] > 0.99
    results = analyze(run.folder, only=["position"], oracle="provided", folds=5, **QUICK)
    assert list(results["scorers"]) == ["GaussianNB"]
    assert "direct/GaussianNB" in run.scores()
    mistakes = {
        "decision_function or predict_proba": (StandardScaler(),),
        "a row for each of the": (GaussianNB(), np.ones((3, 2))),
        "or an array": (GaussianNB(), "heads"),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(EdgeprobeError, match=message):
            run.evaluate(*arguments)
    assert saved(run) == results


def test_own_labels_may_be_of_calls_or_pairs_and_have_many_classes(run):
    roles = [f"{gives:.0f}{takes:.0f}" for gives, takes in ROLES]
    by_call = run.probe([None, "rare", *roles[2:]])
    assert (by_call["left_out"], by_call["rows"]) == (1, len(ROLES) - 1)
    assert by_call["classes"].pop("rare")["status"] == "not testable"
    assert sorted(by_call["classes"]) == ["00", "01", "10", "11"]
    assert min(own["auroc"] for own in by_call["classes"].values()) > 0.75
    assert by_call["classes"]["11"]["over_baseline"]["bits"]["ci"][0] > 0
    assert by_call["baseline_accuracy"]["mean"] < 0.45 < by_call["accuracy"]["mean"]

    by_pair = run.probe(run.pairs().direct, "pairs")["classes"]["True"]
    assert by_pair["auroc"] == pytest.approx(saved(run)["direct"]["auroc"], abs=0.002)
    places = run.probe(run.calls().call.clip(upper=3))
    assert places["accuracy"]["mean"] < 0.6 < places["baseline_accuracy"]["mean"]


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        ([0, 1], {}, "2 labels for"),
        ([0] * len(ROLES), {}, "and have 1"),
        (ROLES, {}, "one label for each row"),
        (ROLES[:, 0], {"layers": [9]}, "no layer 9"),
        (ROLES[:, 0], {"site": "output-mean"}, "captured without"),
    ],
)
def test_own_labels_that_cannot_be_probed_are_refused(tmp_path, labels, options, cause):
    with pytest.raises(EdgeprobeError, match=cause):
        open_run(write_run(tmp_path, CORPUS, planted(ROLES))).probe(labels, **options)


def test_layers_are_chosen_by_number(tmp_path):
    write_run(tmp_path, CORPUS, planted(ROLES, layers=[3], strength=20))
    options = {"only": "direct", "oracle": "provided", "folds": 3, **QUICK}
    chosen = analyze(tmp_path, layers="3, 1", **options)
    assert (chosen["about"]["pooled_layers"], chosen["direct"]["auroc"] > 0.95) == ([1, 3], True)
    assert analyze(tmp_path, layers=[2], **options)["direct"]["auroc"] < 0.7
