"""What the report says in words, from figures with a known answer."""

import json
import re
from pathlib import Path

import pytest

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.agents.shop.no_shortcuts import no_shortcut_corpus
from edgeprobe.report.limits import SHOP_TOOLS, limits
from edgeprobe.report.sections import claims, relational
from edgeprobe.report.sections.counterfactual import counterfactual_tables
from edgeprobe.report.sections.headline import headline
from edgeprobe.report.sections.steering import knockout_table
from edgeprobe.results.files import read_results
from edgeprobe.results.intervention_verdicts import (
    counterfactual_verdict,
    knockout_verdict,
    patching_verdict,
    steering_verdict,
)

CLEAR, UNCLEAR = (0.02, 0.04), (-0.01, 0.005)


@pytest.fixture
def small():
    """The results of six shop tasks, with every experiment."""
    return read_results(Path(__file__).parents[1] / "formats" / "version-3" / "run")


def forward(intervals, tasks=20, moved=(), control=True):
    """A patch at each of these layers. Correcting an interval doubles its width."""

    def mean(low, high):
        half = (high - low) / 2
        return {"mean": low + half, "ci": (low, high), "ci_simultaneous": (low - half, high + half)}

    layers = [
        {"layer": layer, "donor": mean(*ends), "beyond_control": mean(*ends) if control else None}
        for layer, ends in intervals.items()
    ]
    behaviour = [{"layer": k, "moved": 3 * (k in moved), "moved_by_control": 0} for k in intervals]
    return {"pairs": 30, "tasks": tasks, "layers": layers, "behaviour": behaviour}


def test_the_patching_bound_and_behaviour_cover_every_layer():
    verdict = patching_verdict(forward({0: (0, 0), 6: (-0.03, 0.0481), 25: UNCLEAR}, moved=[6]))
    assert verdict["answer"] == "no"
    assert "up to +0.049 (at layer 6) is not ruled out" in verdict["sentence"]
    assert "at layer 6: in 3 of 30 pairs" in verdict["sentence"]


@pytest.mark.parametrize(
    ("early", "deepest", "answer", "layer"),
    [
        (UNCLEAR, (0.001, 0.04), "yes", 25),
        (CLEAR, UNCLEAR, "yes", 6),
        ((0.001, 0.04), UNCLEAR, "no", 25),
    ],
)
def test_only_the_deepest_layer_counts_uncorrected(early, deepest, answer, layer):
    verdict = patching_verdict(forward({6: early, 25: deepest}))
    assert verdict["answer"] == answer
    assert verdict["sentence"].startswith(f"At layer {layer},")


def effect(groups):
    return {"groups": groups, "mean_shift": 1.5, "wilcoxon_p": 0.016}


def test_an_answer_that_is_withheld_says_why():
    steered = {"span": "outputs", "layers": (1, 7), "moved": 7, "moved_by_control": 0, "p": 0.016}
    cut = {"heads": ["1.0"], "tasks": 8, "wrong": 7, "wrong_with_random": 0, "p": 0.016}
    cases = [
        (counterfactual_verdict({"flip": effect(8)}, False), "15 groups of tasks, and this has 8"),
        (patching_verdict(forward({25: CLEAR}, tasks=9)), "15 groups of tasks, and this has 9"),
        (steering_verdict(steered | {"tasks": 8}), "12 further tasks, and this has 8"),
        (knockout_verdict([cut]), "12 tasks, and this has 8"),
        (counterfactual_verdict({"flip": effect(15)}, False), "without “swap” and “replace”"),
        (patching_verdict(forward({25: CLEAR}, control=False)), "Too few pairs have a control"),
        (steering_verdict(steered | {"tasks": 12}), "the second control, was not tried"),
    ]
    assert [verdict["answer"] for verdict, _ in cases] == ["underpowered"] * 4 + ["incomplete"] * 3
    assert all(reason in verdict["sentence"] for verdict, reason in cases)


def test_tables_say_why_they_are_underpowered_and_what_each_change_is(small):
    tables = [headline(small, "direct"), *(t for t in counterfactual_tables(small) if t.rows)]
    assert all(re.search(r"Underpowered: [^.]*15", table.note) for table in tables)
    assert all(f"“{kind}” " in tables[1].note for kind in ("swap", "flip", "replace", "empty"))


def test_decoded_graphs_get_no_credit_for_what_tool_names_do(small):
    def claim(probe, scaffold):
        for key, shift in (("held_out", probe), ("scaffold_held_out", scaffold)):
            small["decoded"][key]["other_task"] = effect(20) | {"mean_shift": shift}
        (verdict,) = claims.decoded(small)
        return verdict["answer"], "says nothing of the model" in verdict["sentence"]

    assert [claim(1, 1), claim(1, -1), claim(-1, 1)] == [
        ("yes", True),
        ("yes", False),
        ("no", False),
    ]


def test_interventions_that_could_not_be_tested_still_state_that(small):
    untested = {"status": "not testable", "reason": "no pairs"}
    tested = {"oracle": "value", "forward": forward({25: CLEAR})}
    small["patching"] = untested | {"oracle": "typed", "other_oracles": {"value": tested}}
    small["counterfactual"]["live"] = small["steering"] = untested
    stated = [*claims.counterfactuals(small), *claims.patching(small), *claims.steering(small)]
    answers = [verdict["answer"] for verdict in stated]
    assert answers == ["underpowered", "not testable", "not testable", "yes", "not testable"]


def test_a_section_opens_with_its_claim(hostile_run):
    page = (hostile_run / "report.html").read_text("utf-8")
    section = page[page.index('<section id="whole-graphs">') :]
    assert section.index("nearer to its own true graph") < section.index("<table")
    assert '<section id="patching">' not in page


def test_heads_are_shown_as_transformers_counts_them(small):
    small["relational"]["heads"]["chosen"] = {"2.3": 6}
    (figure,) = relational.heads(small)
    assert "L1.H3 in 6 of 6 folds" in figure.note
    assert re.findall(r">(\d)</text>", figure.svg[: figure.svg.index("Block (L)")]) == ["0", "1"]
    mean = {"mean": 0, "ci": (0, 0)}
    cut = {"heads": ["18.3", "1.10"], "margin": mean, "margin_beyond_random": mean, "p": 1}
    cut |= {"tasks": 20, "wrong": 0, "wrong_with_random": 0}
    assert "first: L17.H3, L0.H10." in knockout_table({"steering": {"knockouts": [cut]}}).note


def test_the_limits_name_made_up_data_and_string_matches(small):
    assert "synthetic" in limits(small)["Data"]
    assert "Every edge is a copied value" in limits(small)["Edges"]
    small["about"] |= {"tools": ["get_order", "refund", "bash"], "inputs": [], "edge_kinds": []}
    assert list(limits(small)) == ["Edges"]
    assert "nearly the same edges" in limits(small)["Edges"]
    del small["oracles"]
    assert limits(small) == {}
    small["about"]["settings"]["oracle"] = "origin"
    assert "is a string match" in limits(small)["Edges"]


def test_the_shops_tools_are_known():
    schemas = json.dumps([corpus(1)[0].tools for corpus in (shop_corpus, no_shortcut_corpus)])
    assert set(re.findall(r'"name": "(\w+)"', schemas)) == SHOP_TOOLS
