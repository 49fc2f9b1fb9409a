"""Vectors with a known answer, so that a wrong sign, pairing or training set shows."""

from collections import Counter

import numpy as np
import pytest
from support import QUICK, chain, giver_taker_corpus, noise, planted, real_data, study_of, write_run

from edgeprobe.experiments.interventions import counterfactual, patching, steering, variants
from edgeprobe.experiments.interventions.pairs import assign_roles, differing_edges
from edgeprobe.experiments.interventions.patch_data import PatchData
from edgeprobe.experiments.interventions.shifts import feature_level
from edgeprobe.experiments.interventions.tracing import locate
from edgeprobe.graphs.oracles import find_edges
from edgeprobe.logs.corpus import read_logs
from edgeprobe.models.tokens import Span
from edgeprobe.probes.linear import LinearProbe
from edgeprobe.results.intervention_verdicts import steering_verdict
from edgeprobe.settings import Settings
from edgeprobe.stats.dyadic import dyadic_mean
from edgeprobe.stats.paired import paired_effect
from edgeprobe.store.folder import RunFolder


@pytest.mark.parametrize(
    ("log", "counts"),
    [
        ("tau-bench/retail_gpt-4o.json", [23, 19]),
        ("tau-bench/retail_qwen3-235b-a22b-thinking-2507.json", [75, 72]),
        ("tau-bench/airline_gpt-4o_official.json", [99, 2]),
        ("tau2-bench/telecom_gpt-4.1.json", [0, 0]),
    ],
)
def test_minimal_pairs_match_the_independent_counts(log, counts):
    runs = read_logs(real_data(log)).trajectories
    tools = [[step.call.name for step in t.steps()] for t in runs]
    graphs = ([find_edges(t, oracle) for t in runs] for oracle in ("value", "typed"))
    assert [len(differing_edges(tools, found)) for found in graphs] == counts


def patch_data(folder, trajectories, residuals, **settings):
    run = RunFolder(write_run(folder, trajectories, residuals))
    data = PatchData([run], Settings(oracle="provided", **QUICK, **settings), LinearProbe())
    found = differing_edges(data.pairs.tools, data.pairs.graphs)
    return data, assign_roles(found, data.pairs.tools, data.table, np.random.default_rng(0))


def two_call_corpus(tasks=16):
    steps = [("step", {}, "ok")] * 2
    edge = [{"source": 0, "target": 1}]
    return [chain(*steps, id=str(k), edges=edge * (k % 2)) for k in range(tasks)]


def test_a_feature_patch_moves_only_at_the_planted_layer_and_beyond_the_control(tmp_path):
    residuals = noise(32)
    residuals[:, 0] = 1
    residuals[2::4, 3] += 8
    data, pairs = patch_data(tmp_path, two_call_corpus(), residuals)
    assert len(pairs) == 64
    assert all(
        data.labels[p.control] == data.labels[p.recipient] != data.labels[p.donor] for p in pairs
    )
    shifts = {shift["layer"]: shift for shift in feature_level(data, pairs)}
    assert (shifts[0]["donor"]["mean"], shifts[0]["donor"]["ci"]) == (0, (0, 0))
    assert shifts[3]["share_toward_donor"] == 1
    assert shifts[3]["beyond_control"]["ci"][0] > 5 * abs(shifts[2]["donor"]["mean"])
    assert abs(shifts[3]["control"]["mean"]) < shifts[3]["donor"]["mean"] / 5


def test_a_feature_patch_is_read_at_the_runs_own_layers(tmp_path):
    """The edge is planted at layer 3, which this probe does not pool."""
    residuals = noise(32)
    residuals[2::4, 3] += 8
    residuals[:, 1] = 1
    data, pairs = patch_data(tmp_path, two_call_corpus(), residuals, layers=(1,))
    (shift,) = feature_level(data, pairs[:8])
    assert (shift["layer"], shift["donor"]["mean"]) == (1, 0)
    inputs = [data.residuals[data.table.rows[[pair.donor]], 3] for pair in pairs[:2]]
    assert np.allclose(data.score(pairs[:2], inputs), 0, atol=0.01)


def test_the_probe_has_seen_neither_donor_nor_recipient(tmp_path):
    """Wide noise can be learnt by heart, so a probe that had would follow every donor."""
    data, pairs = patch_data(tmp_path, two_call_corpus(24), noise(48, width=400))
    shares = [shift["share_toward_donor"] for shift in feature_level(data, pairs[::2])]
    assert 0.3 < np.mean(shares) < 0.7


def test_too_few_pairs_is_a_result(tmp_path):
    data, _ = patch_data(tmp_path, two_call_corpus(4), noise(8))
    found = patching.run(data, None, 200, [0])
    assert (found["status"], found["pairs"]) == ("not testable", 4)


def test_a_call_is_found_again_in_a_context_that_was_laid_out_anew():
    source = Span(np.array([1, 7, 8, 2, 9, 9, 7, 8]), 6)
    assert locate(source, np.array([1, 7, 8, 2, 9, 9, 7, 8, 2])) == 8
    assert locate(source, np.array([1, 7, 8, 2, 7, 8, 2, 7, 8])) == 6
    assert locate(source, np.array([1, 7, 8, 2])) is None


@pytest.mark.parametrize("of_tasks", [0, 0.5, 2])
@pytest.mark.parametrize(("tasks", "pairs"), [(27, 23), (56, 80), (20, 150)])
def test_dyadic_intervals_cover_the_truth_and_are_not_much_too_wide(of_tasks, tasks, pairs):
    rng, found = np.random.default_rng(0), []
    ends = rng.permutation(np.column_stack(np.triu_indices(tasks, 1)))[:pairs]
    for _ in range(600):
        values = of_tasks * rng.normal(size=tasks)[ends].sum(1) + rng.normal(size=pairs)
        found.append(dyadic_mean(values, ends)["ci"])
    low, high = np.transpose(found)
    assert np.mean((low < 0) & (high > 0)) > 0.92
    assert np.mean(high - low) < 1.35 * 2 * 1.96 * np.std((low + high) / 2)


def test_cohens_d_has_about_the_papers_interval():
    shifts = np.random.default_rng(0).normal(size=103)
    effect = paired_effect((shifts - shifts.mean()) / shifts.std(ddof=1) + 0.06, np.arange(103))
    assert effect["cohens_d_ci"] == pytest.approx((-0.13, 0.25), abs=0.01)


def test_the_reward_audit_gives_the_papers_p():
    found = counterfactual.audit([(float(k < 15), float(k < 22)) for k in range(120)])
    assert (found["clean"], found["perturbed"], found["fisher_p"]) == (
        15,
        22,
        pytest.approx(0.28, abs=0.02),
    )
    assert found["mcnemar_p"] == pytest.approx(2 * 0.5**7)


@pytest.mark.parametrize(("moving", "answer"), [(["empty"], "yes"), (["empty", "replace"], "no")])
def test_only_a_perturbation_that_moves_the_vectors_moves_the_graph(tmp_path, moving, answer):
    corpus, roles = giver_taker_corpus(calls=[6])
    corpus = [t.with_output(3, f'{{"order_id": "W{k:04}"}}') for k, t in enumerate(corpus)]
    residuals = planted(roles)
    study = study_of(tmp_path / "clean", corpus, residuals, oracle="provided")
    kinds = ["none", "swap", "flip", "replace", "empty"]
    found = variants.teacher_forced(corpus, kinds, study.settings, None, Counter())
    vectors = np.array([residuals[6 * v.clean : 6 * v.clean + 6] for v in found])
    vectors[[v.kind in moving for v in found], 4:, :, 1] = -6
    captured = RunFolder(
        write_run(tmp_path / "all", [v.trajectory for v in found], np.vstack(vectors))
    )
    result = counterfactual.measure(study, found, captured, Counter(), live=False)
    assert [result["kinds"][kind]["share_moved"] for kind in ("none", "swap", "flip")] == [0, 0, 0]
    emptied = result["kinds"]["empty"]
    assert emptied["oracle_distance"]["cohens_d_ci"][0] > 0
    assert emptied["drift_auroc"] > 0.7 > result["kinds"]["swap"]["drift_auroc"] == 0.5
    assert (emptied["trajectories"], emptied["effective_n"], result["verdict"]["answer"]) == (
        40,
        0,
        answer,
    )


def test_steering_must_beat_both_the_control_and_a_random_direction():
    cells = [("request", [1]), ("outputs", [1]), ("decision", [2])]
    mapped = np.zeros((24, 3, 2), bool)
    mapped[:, 0, 0] = mapped[:, 1] = mapped[9:, 2, 0] = True
    assert steering.best_cell(mapped, cells) == cells[2]
    moved = np.zeros((24, 3), bool)
    moved[:11, 0] = True
    real = steering.confirm(moved, cells[2])
    assert (real["p"], steering_verdict(real)["answer"]) == (pytest.approx(2 * 0.5**11), "yes")
    moved[2:13, 2] = True
    assert steering_verdict(steering.confirm(moved, cells[2]))["answer"] == "no"


def test_a_random_direction_has_the_donors_norm():
    own, donor = noise(6), noise(6, seed=2)
    change = steering.random_like(own, donor, np.random.default_rng(0)) - own
    assert np.linalg.norm(change, axis=-1) == pytest.approx(np.linalg.norm(donor - own, axis=-1))
    assert abs(np.corrcoef(change.ravel(), (donor - own).ravel())[0, 1]) < 0.2


def test_perturbed_runs_are_pooled_as_the_clean_one_is(tmp_path):
    corpus, roles = giver_taker_corpus(calls=[6])
    residuals = planted(roles)
    study = study_of(tmp_path / "clean", corpus, residuals, oracle="provided", layers=(1, 3))
    emptied = variants.teacher_forced(corpus, ["none", "empty"], study.settings, 4, Counter())
    vectors = np.array([residuals[6 * v.clean : 6 * v.clean + 6] for v in emptied])
    vectors[[v.kind == "empty" for v in emptied], :, 2] += 50
    folder = write_run(tmp_path / "all", [v.trajectory for v in emptied], np.vstack(vectors))
    kinds = counterfactual.measure(study, emptied, RunFolder(folder), Counter(), live=False)[
        "kinds"
    ]
    assert kinds["empty"]["mean_logit_shift"] == pytest.approx(0, abs=1e-5)


def test_rounding_noise_alone_is_no_effect(tmp_path):
    corpus, roles = giver_taker_corpus(calls=[6])
    residuals = planted(roles, strength=1)
    study = study_of(tmp_path / "clean", corpus, residuals, oracle="provided")
    found = variants.teacher_forced(corpus, ["none", "empty"], study.settings, None, Counter())
    vectors = np.vstack([residuals[6 * v.clean : 6 * v.clean + 6] for v in found])
    vectors += noise(len(vectors), seed=3) / 2
    captured = RunFolder(write_run(tmp_path / "all", [v.trajectory for v in found], vectors))
    kinds = counterfactual.measure(study, found, captured, Counter(), live=False)["kinds"]
    assert min(kind["plan_shift_paper"]["cohens_d"] for kind in kinds.values()) > 0.7
    low, high = kinds["empty"]["plan_shift"]["cohens_d_ci"]
    assert low < kinds["none"]["plan_shift"]["cohens_d"] == 0 < high
