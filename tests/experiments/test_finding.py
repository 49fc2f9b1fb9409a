"""The ladder, on vectors whose right rung is known."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import (
    QUICK,
    chain,
    giver_taker_corpus,
    noise,
    pair_table,
    planted,
    pointing,
    study_of,
    write_run,
)

import edgeprobe
from edgeprobe.agents.shop.indirect import indirect_corpus
from edgeprobe.agents.shop.no_shortcuts import no_shortcut_corpus
from edgeprobe.experiments.controls import embedding, ladder, random_init
from edgeprobe.experiments.questions import direct
from edgeprobe.probes.features import as_matrix
from edgeprobe.probes.planting import planted_signal
from edgeprobe.probes.text_features import argument_overlap, hashed
from edgeprobe.results.finding import is_gain
from edgeprobe.results.rungs import findings
from edgeprobe.results.verdicts import verdicts
from edgeprobe.stats.choices import CandidateSets

CORPUS, ROLES = giver_taker_corpus()


def results_of(study, untrained=None):
    results = {"direct": direct.run(study), "ladder": ladder.run(study)}
    results["random_label"] = {"graph_swap": study.residual.graph_swap()}
    if untrained is not None:
        contrasts = ladder.climb_as(study, "probe", [study.fit_pairs(untrained.mean(1))])
        results["random_init"] = {
            "ladder": {"probe": contrasts["hash"]},
            "ladder_with_text": {"probe": contrasts["text"]},
        }
    return results


def rewritten(write):
    """The corpus and its graphs, with each step as `write(task, gives, takes)` makes it."""
    roles = iter(ROLES)
    return [
        chain(*(write(k, *next(roles)) for _ in t.steps()), id=t.id, edges=t.edges)
        for k, t in enumerate(CORPUS)
    ]


@pytest.mark.parametrize(
    ("write", "vectors", "untrained", "rung", "why"),
    [
        (None, noise(len(ROLES)), None, 0, "other tasks' graphs"),
        (
            lambda k, g, t: (f"tool{g}{t}", {}, ""),
            planted(ROLES),
            None,
            1,
            "tool names and lengths",
        ),
        (
            lambda k, g, t: ("a", {"x": "y" * int(9 * t)}, "z" * int(9 * g)),
            planted(ROLES),
            None,
            1,
            "lengths",
        ),
        (lambda k, g, t: ("a", {"x": f"{g}{t}"}, ""), planted(ROLES), None, 2, "a hash"),
        (None, planted(ROLES), 2 * planted(ROLES), 2, "random weights"),
        (
            lambda k, g, t: (
                "a",
                {"x": f"{k:02}same" if t else f"{k:02}wxyz"},
                "same" if g else "none",
            ),
            planted(ROLES),
            noise(len(ROLES), seed=2),
            3,
            "comparisons of the texts",
        ),
    ],
)
def test_the_ladder_stops_at_whatever_explains_the_signal(
    tmp_path, write, vectors, untrained, rung, why
):
    study = study_of(tmp_path, rewritten(write) if write else CORPUS, vectors, oracle="provided")
    own = findings(results_of(study, untrained))["probe"]
    assert (own["rung"], own["stopped"] in ("missed", "cannot tell")) == (rung, True)
    assert why in own["sentence"].partition("of 4).")[2]
    assert "the model holds" not in own["sentence"]


def test_a_real_signal_needs_every_control_to_reach_the_top(tmp_path):
    study = study_of(tmp_path, CORPUS, planted(ROLES), oracle="provided")
    results = results_of(study)
    found = findings(results)
    assert (found["probe"]["rung"], found["probe"]["stopped"]) == (2, "untested")
    assert (found["relational"]["rung"], found["relational"]["stopped"]) == (0, "untested")
    untrained = noise(len(ROLES), seed=2)
    results["random_init"] = random_init.against_untrained(study, lambda k: untrained[:, k].mean(1))
    assert findings(results)["probe"]["rung"] == 4
    assert findings(results)["probe"]["sentence"].endswith(
        "something that these comparisons do not."
    )
    results["direct"] |= {"status": "underpowered", "reason": "few groups"}
    assert findings(results)["probe"]["rung"] == 0


def test_transitive_edges_have_a_ladder_of_their_own(tmp_path):
    # Some calls start a chain that reaches every call after the next.
    rng, corpus, starts = np.random.default_rng(0), [], []
    for task in range(40):
        first = int(rng.integers(4))
        edges = [{"source": k, "target": k + 1} for k in range(first, 5)]
        corpus.append(chain(*[("a", {}, "")] * 6, id=str(task), edges=edges))
        starts += [[k >= first, 0] for k in range(6)]
    write_run(tmp_path, corpus, planted(np.array(starts)))
    only = ["transitive", "random_label", "ladder"]
    results = edgeprobe.analyze(tmp_path, oracle="provided", only=only, folds=5, **QUICK)
    assert (results["finding"]["transitive"]["rung"], results["finding"]["probe"]["rung"]) == (2, 0)
    assert results["verdicts"]["transitive"]["answer"] == "incomplete"


def test_a_string_oracle_cannot_test_the_last_rung(tmp_path):
    corpus = rewritten(
        lambda k, g, t: ("a", {"x": f"{k:04}" if t else f"x{k:03}"}, f"{k:04}" if g else "none")
    )
    study = study_of(tmp_path, corpus, planted(ROLES), oracle="value")
    found = findings(results_of(study, noise(len(ROLES), seed=2)))["probe"]
    assert (found["rung"], found["stopped"]) == (3, "not testable")
    assert "is itself a string match" in found["sentence"]


def test_a_hash_of_recurring_calls_stops_at_rung_2_and_the_verdicts_agree(tmp_path):
    corpus = rewritten(lambda k, g, t: ("a", {"x": f"{g}{t}"}, ""))
    texts = [str(step.call) for t in corpus for step in t.steps()]
    study = study_of(
        tmp_path, corpus, hashed(texts, 64, 7)[:, None].repeat(5, 1), oracle="provided"
    )
    results = results_of(study, noise(len(ROLES)))
    results["finding"] = findings(results)
    assert results["finding"]["probe"]["rung"] == 2
    is_yes = {name: verdict["answer"] == "yes" for name, verdict in verdicts(results).items()}
    assert is_yes == {"beyond_scaffold": True, "training": False, "direct": False}


@pytest.mark.parametrize(("tasks", "stopped"), [(16, "cannot tell"), (300, "missed")])
def test_a_miss_counts_only_where_a_small_planted_signal_is_found(tmp_path, tasks, stopped):
    corpus, roles = giver_taker_corpus(tasks)
    study = study_of(tmp_path, corpus, noise(len(roles)), oracle="provided", folds=5)
    results = results_of(study)
    own, contrast = findings(results)["probe"], results["ladder"]["probe"]["shape"]
    assert own["stopped"] == stopped
    assert ("cannot tell" in own["sentence"]) == (stopped == "cannot tell")
    assert (0 < (own["detectable"] or 0) <= contrast["baseline_bits"] / 10) == (stopped == "missed")


def test_a_thousand_useless_features_cost_nothing_and_hide_no_signal(tmp_path):
    study = study_of(tmp_path, CORPUS, noise(len(ROLES), width=512), oracle="provided", folds=5)
    useless = study.gain(study.residual)
    assert abs(useless["bits"]["delta"]) < 0.01 * useless["baseline_bits"]
    gives = study.fit(ROLES[study.pairs[:, 0], :1])
    alone, beside = study.gain(gives), study.gain(gives, study.residual)
    assert beside["bits"]["delta"] == pytest.approx(alone["bits"]["delta"], rel=0.05)
    assert alone["bits"]["ci"][0] > 0.2


def test_a_planted_signal_has_the_size_that_it_is_said_to_have():
    table, rng = pair_table(giver_taker_corpus(200)[0]), np.random.default_rng(0)
    labels, baseline = table.labels("direct"), rng.normal(size=len(table))
    signal = planted_signal(labels, baseline, table.rows, 0.1, rng)
    before, after = (
        log_loss(labels, LogisticRegression(C=1e6).fit(columns, labels).predict_proba(columns))
        for columns in (baseline[:, None], np.column_stack([baseline, signal]))
    )
    assert 1 - after / before == pytest.approx(0.1, abs=0.005)
    assert planted_signal(labels, baseline, table.trajectory[:, None], 0.9, rng) is None


def test_a_reader_of_the_texts_climbs_without_crediting_the_model(tmp_path):
    corpus = rewritten(
        lambda k, g, t: ("a", {"x": f"{k:04}" if t else f"x{k:03}"}, f"{k:04}" if g else "none")
    )
    write_run(tmp_path, corpus, noise(len(ROLES)))
    write_run(tmp_path / "random-init-0", corpus, noise(len(ROLES), seed=2))
    edgeprobe.analyze(tmp_path, oracle="value", only="direct", folds=3, **QUICK)
    overlaps = argument_overlap(pair_table(corpus), corpus)
    reader = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)
    result = edgeprobe.open_run(tmp_path).evaluate(reader, overlaps, name="n-grams")
    assert result["finding"]["rung"] == 3
    assert "with no model, can do that too" in result["finding"]["sentence"]
    assert "model holds" not in result["finding"]["sentence"]
    assert result["ladder"]["shape"]["bits"]["ci"][0] > 0.5
    assert "Your scorers on the ladder" in (tmp_path / "report.html").read_text("utf-8")


def test_the_sentence_embedding_reads_what_the_arguments_say(tmp_path):
    kinds = ["banana", "hammer", "violin", "glacier"]
    corpus = rewritten(lambda k, g, t: ("a", {"x": f"{kinds[int(2 * g + t)]} {k}"}, ""))
    found = embedding.run(study_of(tmp_path, corpus, noise(len(ROLES)), oracle="provided"))
    assert found["auroc"] > 0.95
    assert not is_gain(found["probe"]["bits"])


def test_a_run_reports_its_finding_its_twins_and_its_oracles(tmp_path):
    write_run(tmp_path, CORPUS, planted(ROLES), attention=pointing())
    only = ["direct", "transitive", "random_label", "relational", "ladder", "oracles"]
    results = edgeprobe.analyze(tmp_path, oracle="provided", only=only, permutations=19)
    assert [results["finding"][name]["rung"] for name in ("probe", "relational")] == [2, 2]
    assert results["about"]["grouping"]["twin_share"] == 1
    recalls = {row["oracle"]: row["recall"] for row in results["oracles"]["agreement"]}
    assert (recalls["provided"], recalls["origin"]) == (1, 0)
    assert results["relational"]["heads"]["above_chance"] == ["2.0"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "rung 2 of 4" in page
    assert "100% of the scored calls also occur in training" in page
    assert not any(bad in page for bad in ("[1.000, 1.000]", ">-0.000", "p = 0.000"))


@pytest.mark.parametrize(
    ("generate", "has_shortcut"), [(indirect_corpus, True), (no_shortcut_corpus, False)]
)
def test_no_comparison_of_texts_finds_a_source_in_the_shop_without_shortcuts(
    tmp_path, generate, has_shortcut
):
    corpus = generate(300)
    study = study_of(tmp_path, corpus, noise(8 * len(corpus), width=2), oracle="provided", folds=3)
    table, labels = study.table, study.labels()
    rules = [*study.user_overlap.T, *study.lengths.T, *as_matrix(study.surface.features[-1:]).T]
    scores = [*rules, *(-rule for rule in rules), study.text.scores().values]
    kind_of = {(n, e.source, e.target): e.kind for n, t in enumerate(corpus) for e in t.edges}
    kinds = np.array([kind_of.get(pair, "") for pair in table.row_of()])
    for kind in set(kinds) - {""}:
        choices = CandidateSets(table, labels, ~labels | (kinds == kind))
        lead = max(choices.won(s).mean() for s in scores) - choices.won(0 * scores[0]).mean()
        # With about 240 choices, the best of these rules leads by up to 0.08 through luck.
        assert (lead > 0.1) == has_shortcut, kind
