import json

import pytest
from support import QUICK, chain, giver_taker_corpus, noise, planted, pointing, write_run

from edgeprobe import analyze
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.probes.saved import read_probe
from edgeprobe.results.explorer import excerpt
from edgeprobe.results.run import EXPERIMENTS

CORPUS, ROLES = giver_taker_corpus()
HEADLINE = ["direct", "position", "scaffold", "surface", "random_label", "ladder"]
OPTIONS = {"oracle": "provided", **QUICK}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("edgeprobe.report.run_page.write_report", lambda folder: None)


def test_results_add_up_and_a_verdict_waits_for_its_controls(tmp_path):
    write_run(tmp_path, CORPUS, planted(ROLES))
    first = analyze(tmp_path, only=HEADLINE, skip=["ladder"], **OPTIONS)
    assert first["verdicts"]["beyond_scaffold"]["answer"] == "incomplete"
    second = analyze(tmp_path, only="ladder", **OPTIONS)
    assert list(second) == ["about", "finding", "verdicts", *HEADLINE]
    assert second["verdicts"]["beyond_scaffold"]["answer"] == "yes"
    assert second["verdicts"]["direct"]["answer"] == "incomplete"
    assert second == json.loads((tmp_path / "results.json").read_text())

    third = analyze(tmp_path, only=["direct"], seed=1, **OPTIONS)
    assert list(third) == ["about", "finding", "verdicts", "direct"]
    (aside,) = tmp_path.glob("results-*.json")
    assert json.loads(aside.read_text()) == second


def test_beating_chance_by_tool_names_is_no_yes(tmp_path):
    shop = shop_corpus(30)
    names = [step.call.name for t in shop for step in t.steps()]
    tools = sorted(set(names))
    write_run(
        tmp_path, shop, noise(len(names)) + 3 * noise(8, seed=2)[list(map(tools.index, names))]
    )
    results = analyze(tmp_path, only=HEADLINE, **OPTIONS)
    assert results["random_label"]["graph_swap"]["p"] == 0.05
    assert results["finding"]["probe"]["rung"] == 1
    assert {verdict["answer"] for verdict in results["verdicts"].values()} <= {"no", "cannot tell"}


@pytest.mark.parametrize("calls", [[1], [3], [3, 3, 3]])
def test_too_little_data_is_a_result(tmp_path, calls):
    corpus = [chain(*[("f", {}, "")] * n, id=str(k)) for k, n in enumerate(calls)]
    results = analyze(write_run(tmp_path, corpus, noise(sum(calls))), **QUICK)
    assert {results[name]["status"] for name in set(EXPERIMENTS) - {"oracles"}} == {"not testable"}
    assert results["verdicts"]["direct"]["answer"] == "not testable"


@pytest.mark.parametrize("tasks", [3, 4, 6])
def test_a_handful_of_tasks_is_underpowered(tmp_path, tasks):
    shop = shop_corpus(tasks)
    write_run(tmp_path, shop, noise(sum(len(t.steps()) for t in shop)))
    results = analyze(tmp_path, skip=["random_init", "mlp"], **QUICK)
    assert results["direct"]["status"] == "underpowered"
    assert {v["answer"] for v in results["verdicts"].values()} <= {"underpowered", "not testable"}


@pytest.mark.parametrize(
    ("text", "value", "parts"),
    [
        ('{"a": "W1234", "b": "W123"}', "W123", ['{"a": "W1234", "b": "', "W123", '"}']),
        ('"caf\\u00e9\\n x"', "café x", ['"', "caf\\u00e9\\n x", '"']),
        ("nothing", "W123", None),
    ],
)
def test_excerpts_mark_the_value(text, value, parts):
    assert excerpt(text, value) == parts


def test_the_saved_probe_is_always_the_one_that_the_results_describe(tmp_path):
    write_run(
        tmp_path,
        CORPUS[:16],
        planted(ROLES)[: sum(len(t.steps()) for t in CORPUS[:16])],
        attention=pointing(),
    )
    first = analyze(tmp_path, only=["relational"], folds=4, **OPTIONS)
    analyze(tmp_path, only=["direct"], folds=4, **OPTIONS)
    assert read_probe(tmp_path).card.held_out == first["relational"]["probe"]

    analyze(tmp_path, only=["direct"], folds=4, C=1, **OPTIONS)
    (aside,) = tmp_path.glob("probe*.json")
    assert (aside.name != "probe.json", read_probe(aside).card.trained.C) == (True, 0.01)
    last = analyze(tmp_path, only=["relational"], folds=4, C=1, **OPTIONS)
    assert (
        read_probe(tmp_path).card.held_out
        == last["relational"]["probe"]
        != first["relational"]["probe"]
    )
