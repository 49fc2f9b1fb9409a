"""The relational readers and their measures, on planted answers."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import QUICK, chain, noise, pair_table, pointing, real_data, write_run

from edgeprobe.agents.shop.indirect import indirect_corpus
from edgeprobe.errors import Untestable
from edgeprobe.experiments import export_probe
from edgeprobe.experiments.analysis import open_study
from edgeprobe.experiments.questions import bilinear, relational
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs
from edgeprobe.probes.bilinear import whitened
from edgeprobe.probes.relational import first_feeds_first
from edgeprobe.probes.saved import read_probe
from edgeprobe.settings import Settings
from edgeprobe.stats.choices import CandidateSets, crossings
from edgeprobe.store.folder import RunFolder


def matching_corpus(tasks=60):
    """Three look-ups each feed one of three refunds, in any order. A call's key says which."""
    rng, corpus, keys = np.random.default_rng(0), [], []
    for task in range(tasks):
        own, order = rng.choice([-1, 1], size=(3, 12)), rng.permutation(3)
        edges = [{"source": int(i), "target": 3 + k} for k, i in enumerate(order)]
        steps = [("look", {}, "ok")] * 3 + [("refund", {}, "ok")] * 3
        corpus.append(chain(*steps, id=str(task), edges=edges))
        keys += [*own, *own[order]]
    return corpus, np.array(keys)[:, None]


CORPUS, KEYS = matching_corpus()


def study(folder, residuals, attention, corpus=CORPUS):
    write_run(folder, corpus, residuals, attention=attention)
    return open_study(RunFolder(folder), Settings(oracle="provided", folds=10, **QUICK), "cpu")


def test_a_planted_interaction_is_found_and_the_papers_probe_gets_exactly_half(tmp_path):
    found = relational.run(study(tmp_path, noise(len(KEYS)) + 3 * KEYS, pointing()))
    assert found["counts"] == {"crossed": 180, "crossed_like": 180, "top1": 180}
    assert min(found["within_tool_pair"], found["crossed"], found["top1"]) > 0.99
    assert found["heads"]["chosen"] == {"2.0": 10}
    assert found["random_label"]["graph_swap"]["p"] == 0.05
    assert (
        found["heads"]["within_tool_pair"][1][0]
        > 0.99
        > 0.6
        > found["heads"]["within_tool_pair"][0][0]
    )
    assert min(reader["crossed"] for reader in found["readers"].values()) > 0.9
    paper = found["baselines"]["paper"]
    assert (paper["crossed"], paper["crossed_ci"]) == (0.5, (0.5, 0.5))
    assert found["baselines"]["chance"]["top1"] == pytest.approx(1 / 3)
    in_order = [
        a.target < b.target for t in CORPUS for a in t.edges for b in t.edges if a.source < b.source
    ]
    assert found["baselines"]["first_feeds_first"]["crossed"] == np.mean(in_order)


def test_noise_is_not_found(tmp_path):
    found = relational.run(study(tmp_path, noise(len(KEYS)), pointing(strength=0)))
    for reader in (found, found["heads"]["best"], *found["readers"].values()):
        assert reader["crossed_ci"][0] < 0.5 < reader["crossed_ci"][1]
        assert reader["top1_ci"][0] < 1 / 3 < reader["top1_ci"][1]
    assert found["random_label"]["graph_swap"]["p"] > 0.05
    assert found["probe"]["brier"] > 0.98 * found["probe"]["brier_of_base_rate"]


@pytest.mark.parametrize("first_layer", [0, 2])
def test_the_bilinear_probe_pairs_an_output_with_one_of_a_calls_arguments(tmp_path, first_layer):
    outputs = noise(len(KEYS), seed=2)
    arguments = np.stack([noise(len(KEYS), seed=3), noise(len(KEYS), seed=4)], axis=1)
    outputs[:, first_layer:] += 3 * KEYS
    arguments[np.arange(len(KEYS)), np.arange(len(KEYS)) % 2, first_layer:] += 3 * KEYS
    write_run(tmp_path, CORPUS, noise(len(KEYS)), attention=pointing(), ends=(outputs, arguments))
    settings = Settings(oracle="provided", folds=10, **QUICK)
    result = bilinear.run(open_study(RunFolder(tmp_path), settings, "cpu"))
    assert min(result["top1"], result["crossed"]) > 0.9
    # What the embedding layer already holds is not credited to the later ones.
    needs_context = first_layer > 0
    assert (result["baselines"]["embedding_layer"]["top1"] < 0.5) == needs_context
    assert (result["over_embedding_layer"]["bits"]["delta"] > 0.15) == needs_context


def test_whitening_gives_the_components_of_a_full_decomposition():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(200, 90)) / np.arange(1, 91)).astype(np.float32)
    exact = np.linalg.svd(vectors, full_matrices=False)[0][:, :8] * 200**0.5
    np.testing.assert_allclose(np.abs(whitened(vectors, 8).T @ exact) / 200, np.eye(8), atol=0.01)


def test_each_kind_is_judged_alone_and_copying_need_not_carry_over(tmp_path):
    copies, dates = pointing(0, kinds={"copied", "decoyed"}), pointing(3, kinds={"date"}, seed=1)
    corpus = indirect_corpus(60)
    made = study(tmp_path, noise(480), lambda *pair: copies(*pair) + dates(*pair), corpus)
    kinds = relational.run(made)["kinds"]

    def top1(reader):
        return {kind: found["readers"][reader]["top1"] for kind, found in kinds.items()}

    assert min(top1("attention")[kind] for kind in ("copied", "date", "against decoys")) > 0.9
    assert max(top1("attention")["control"], top1("attention_from_copied")["date"]) < 0.6
    assert top1("attention_from_copied")["decoyed"] > 0.9
    assert top1("string_match") == dict.fromkeys(("control", "count", "date"), 0.25) | {
        "copied": 1,
        "decoyed": 0.5,
        "sum": 0.5,
        "against decoys": 0.5,
    }
    assert kinds["against decoys"]["readers"]["surface"]["over_chance"]["ci"][0] <= 0


def test_the_saved_weights_are_scikit_learns(tmp_path):
    made = study(tmp_path, noise(len(KEYS)), pointing(strength=1))
    relational.run(made)
    probe, rows = (
        read_probe(tmp_path),
        made.attention_features.reshape(len(made.attention_features), -1),
    )
    exact = LogisticRegression(C=0.01, class_weight="balanced", tol=1e-10)
    logits = make_pipeline(StandardScaler(), exact).fit(rows, made.labels()).decision_function(rows)
    assert np.abs(rows @ probe.weights.ravel() + probe.intercept - logits).max() < 0.02
    assert probe.chances(made.attention_features).mean() == pytest.approx(
        made.labels().mean(), abs=0.01
    )


def test_calibration_recovers_a_line_and_never_turns_a_reader_round():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=20_000)
    labels = rng.logistic(size=len(logits)) < 2 * logits - 1
    found = export_probe.calibrate(logits, labels)
    assert (found.slope, found.offset) == pytest.approx((2, -1), abs=0.1)
    assert export_probe.calibrate(-logits, labels).slope == 0


def test_a_run_without_attention_says_what_to_capture(tmp_path):
    with pytest.raises(Untestable, match=r"Capture its trajectories\.jsonl into a new folder"):
        relational.run(study(tmp_path, noise(len(KEYS)), None))


def test_candidate_sets_and_the_rule_of_order():
    names = ["look", "other", "look", "look", "refund", "refund"]
    edges = [{"source": i, "target": j} for i, j in ((0, 4), (1, 4), (0, 5), (2, 5))]
    trajectory = chain(*((name, {}, "") for name in names), edges=edges)
    table = pair_table([trajectory], [trajectory.edges])
    candidates = CandidateSets(table, table.labels("direct"))
    assert candidates.won(np.zeros(len(table))).tolist() == [1 / 3, 2 / 3]
    assert candidates.won(table.i.astype(float)).tolist() == [0, 0]
    assert candidates.won(first_feeds_first(table)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "counts"), [("retail_gpt-4o", (243, 20)), ("airline_gpt-4o_official", (1155, 356))]
)
def test_crossed_sets_of_real_logs(name, counts):
    corpus = read_logs(real_data(f"tau-bench/{name}.json")).trajectories
    table = pair_table(corpus, [find_edges(trajectory, "value") for trajectory in corpus])
    found = crossings(table, table.labels("direct"))
    assert (len(found.rows), len(found.among_like_tools(table).rows)) == counts
