"""The ladder, on vectors whose right rung is known."""

import numpy as np
import pytest
from support import chain, giver_taker_corpus, noise, planted, pointing, study_of, write_run

import edgeprobe
from edgeprobe.agents.shop.indirect import indirect_corpus
from edgeprobe.agents.shop.no_shortcuts import no_shortcut_corpus
from edgeprobe.experiments.controls import conditional, embedding, ladder, random_init
from edgeprobe.experiments.questions import direct
from edgeprobe.experiments.verdicts import verdicts
from edgeprobe.probes.features import as_matrix
from edgeprobe.probes.text_features import hashed
from edgeprobe.results.rungs import findings
from edgeprobe.stats.choices import CandidateSets

CORPUS, ROLES = giver_taker_corpus()


def results_of(study, untrained=None):
    found = {"direct": direct.run(study), "ladder": ladder.run(study)}
    found["random_label"] = {"graph_swap": study.residual.graph_swap()}
    if untrained is not None:
        control = study.fit_pairs(untrained.mean(1))
        found["random_init"] = {
            "ladder": {"probe": ladder.over_encoding(study, study.residual, control)}
        }
    return found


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
        (None, planted(ROLES), planted(ROLES, seed=2), 2, "random weights"),
        (
            lambda k, g, t: (
                "a",
                {"x": f"{k:02}same" if t else f"{k:02}wxyz"},
                "same" if g else "none",
            ),
            planted(ROLES),
            noise(len(ROLES), seed=2),
            3,
            "comparing the texts",
        ),
    ],
)
def test_the_ladder_stops_at_whatever_explains_the_signal(
    tmp_path, write, vectors, untrained, rung, why
):
    study = study_of(tmp_path, rewritten(write) if write else CORPUS, vectors, oracle="provided")
    found = findings(results_of(study, untrained))["probe"]
    assert (found["rung"], found["stopped"]) == (rung, "missed")
    assert why in found["sentence"].partition("of 4).")[2]


def test_a_real_signal_needs_every_control_to_reach_the_top(tmp_path):
    study = study_of(tmp_path, CORPUS, planted(ROLES), oracle="provided")
    results = results_of(study)
    found = findings(results)
    assert (found["probe"]["rung"], found["probe"]["stopped"]) == (2, "untested")
    assert (found["relational"]["rung"], found["relational"]["stopped"]) == (0, "untested")
    untrained = noise(len(ROLES), seed=2)
    results["random_init"] = random_init.against_untrained(study, lambda k: untrained[:, k].mean(1))
    assert findings(results)["probe"]["rung"] == 4
    results["direct"] |= {"status": "underpowered", "reason": "few groups"}
    assert findings(results)["probe"]["rung"] == 0


def test_a_string_oracle_cannot_test_the_last_rung(tmp_path):
    corpus = rewritten(
        lambda k, g, t: ("a", {"x": f"{k:04}" if t else f"x{k:03}"}, f"{k:04}" if g else "none")
    )
    study = study_of(tmp_path, corpus, planted(ROLES), oracle="value")
    found = findings(results_of(study, noise(len(ROLES), seed=2)))["probe"]
    assert (found["rung"], found["stopped"]) == (3, "not testable")
    assert "is itself a string match" in found["sentence"]


def test_a_hash_of_recurring_calls_wins_neither_rung_3_nor_the_old_verdict(tmp_path):
    corpus = rewritten(lambda k, g, t: ("a", {"x": f"{g}{t}"}, ""))
    texts = [str(step.call) for t in corpus for step in t.steps()]
    study = study_of(
        tmp_path, corpus, hashed(texts, 64, 7)[:, None].repeat(5, 1), oracle="provided"
    )
    results = results_of(study, noise(len(ROLES)))
    results |= {"position": conditional.position(study), "scaffold": conditional.scaffold(study)}
    assert results["scaffold"]["flexible"]["contribution"]["ci"][0] > 0.2
    assert findings(results)["probe"]["rung"] == 2
    del results["random_init"]
    assert verdicts(results)["beyond_scaffold"]["answer"] == "no"


def test_a_miss_says_what_could_have_been_detected(tmp_path):
    found = findings(results_of(study_of(tmp_path, CORPUS, noise(len(ROLES)), oracle="provided")))
    assert 0.03 < found["probe"]["detectable"] < 0.3
    assert f"about {found['probe']['detectable']:.3f} AUROC" in found["probe"]["sentence"]


def test_the_sentence_embedding_reads_what_the_arguments_say(tmp_path):
    kinds = ["banana", "hammer", "violin", "glacier"]
    corpus = rewritten(lambda k, g, t: ("a", {"x": f"{kinds[int(2 * g + t)]} {k}"}, ""))
    found = embedding.run(study_of(tmp_path, corpus, noise(len(ROLES)), oracle="provided"))
    assert found["auroc"] > 0.95
    assert found["probe"]["gain"]["ci"][1] < 0


def test_a_run_reports_its_finding_its_twins_and_its_oracles(tmp_path):
    write_run(tmp_path, CORPUS, planted(ROLES), attention=pointing())
    only = ["direct", "random_label", "relational", "ladder", "oracles"]
    results = edgeprobe.analyze(tmp_path, oracle="provided", only=only, permutations=19)
    assert [found["rung"] for found in results["finding"].values()] == [2, 2]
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
