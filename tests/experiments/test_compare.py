import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter
from support import QUICK, chain, giver_taker_corpus, noise, planted, pointing, save, write_run

from edgeprobe import EdgeprobeError, analyze, compare
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.experiments.comparison import summaries
from edgeprobe.experiments.comparison.members import Member, _same_tools
from edgeprobe.report.comparison import benchmarks
from edgeprobe.results.comparison import Comparison
from edgeprobe.settings import Settings


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.setattr("edgeprobe.report.run_page.write_report", lambda folder: None)

    def run(name, corpus, residuals, model="m", only=("direct",), attention=None, **options):
        write_run(tmp_path / name, corpus, residuals, model, attention)
        analyze(tmp_path / name, only=only, **{"oracle": "provided", **QUICK, **options})
        return tmp_path / name

    return run


def transfers(comparison):
    return {(found["source"], found["target"]): found for found in comparison["transfer"]}


def test_seeds_benchmarks_and_transfer(make, tmp_path, cli):
    (a, a_roles), (b, b_roles) = giver_taker_corpus(seed=1), giver_taker_corpus(seed=2)
    c, c_roles = giver_taker_corpus(seed=3, tool="other")
    folders = [
        make("a", a, planted(a_roles)),
        make("b", b, planted(b_roles, seed=2, strength=1)),
        # This benchmark's code is as readable, but points the other way.
        make("c", c, planted(c_roles, seed=3, strength=-6)),
    ]
    found = compare(folders, out=tmp_path / "out")
    own = [run["direct"]["auroc"] for run in found["runs"]]
    TypeAdapter(Comparison).validate_python(found, extra="forbid")
    (seeds,) = found["seeds"]
    assert seeds["runs"] == ["a", "b"]
    assert seeds["direct"] == pytest.approx(
        {"mean": np.mean(own[:2]), "sd": np.std(own[:2], ddof=1)}
    )
    assert transfers(found)["b", "a"]["auroc"] > 0.95
    assert transfers(found)["a", "c"]["auroc"] < 0.05 < 0.95 < own[2]
    status, out, _ = cli("compare", *folders, "--out", tmp_path / "out")
    assert status == 0
    assert "Zero-shot transfer" in out
    assert "a → c" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_task_in_both_runs_is_not_trained_on(make, tmp_path):
    corpus, roles = giver_taker_corpus()
    retried = [t.model_copy(update={"reward": 1.0}) for t in corpus]
    memorable = noise(len(roles), width=400)
    found = compare(
        [make("a", corpus, memorable), make("b", retried, memorable)], out=tmp_path / "out"
    )
    assert transfers(found)["a", "b"]["shared_groups"] == 40
    assert transfers(found)["a", "b"]["auroc"] == pytest.approx(
        found["runs"][0]["direct"]["auroc"], abs=0.005
    )


def test_models_meet_at_matched_depth_and_do_not_transfer(make, tmp_path):
    corpus, roles = giver_taker_corpus()
    shallow = planted(roles, layers=slice(2, None))
    deep = np.repeat(shallow, 2, axis=1)[:, :9]
    folders = [
        make(n, corpus, r, model=n, only=["layers"]) for n, r in (("s", shallow), ("d", deep))
    ]
    found = compare(folders, out=tmp_path / "out")
    assert [run["matched"]["41/64"] for run in found["depths"]] == [3, 5]
    assert "the models differ" in transfers(found)["s", "d"]["reason"]
    assert not found["seeds"]


def test_runs_that_cannot_be_compared_say_why(make, tmp_path):
    corpus, roles = giver_taker_corpus(16)
    first = make("a", corpus, planted(roles))
    cases = {
        "no replication": [first, make("reseeded", corpus, planted(roles), seed=1)],
        "after `edgeprobe analyze`": [first, tmp_path],
        "two run folders": [first],
    }
    for message, folders in cases.items():
        with pytest.raises(EdgeprobeError, match=message):
            compare(folders, out=tmp_path / "out")
    with pytest.raises(EdgeprobeError, match="Choose another --out"):
        compare([first, make("c", corpus, planted(roles), "n")], out=first)


def test_provided_edges_stand_beside_another_benchmark_only(make, tmp_path):
    (a, a_roles), (b, b_roles) = giver_taker_corpus(16), giver_taker_corpus(16, tool="other")
    plans = make("plans", a, planted(a_roles))
    found = compare([plans, make("b", b, planted(b_roles), oracle="value")], out=tmp_path / "out")
    assert [run["oracle"] for run in found["runs"]] == ["provided", "value"]
    assert "oracle" not in transfers(found)["plans", "b"]["reason"]
    c, c_roles = giver_taker_corpus(16, seed=1)
    relabelled = make("relabelled", c, planted(c_roles), oracle="value")
    comparison = compare([plans, relabelled], out=tmp_path / "other")
    assert "oracle (provided; value)" in transfers(comparison)["plans", "relabelled"]["reason"]


@pytest.mark.parametrize(
    ("option", "column", "transferable"),
    [
        ({"site": "decision"}, "Site", False),
        ({"group_by": "task"}, "Grouping", True),
        ({"folds": 4}, "Folds", True),
    ],
)
def test_other_settings_are_named_and_never_averaged(
    make, tmp_path, monkeypatch, option, column, transferable
):
    monkeypatch.setattr("edgeprobe.report.comparison.write_comparison", lambda *_: None)
    (a, a_roles), (b, b_roles) = giver_taker_corpus(16, seed=1), giver_taker_corpus(16, seed=2)
    folders = [make("a", a, planted(a_roles)), make("b", b, planted(b_roles), **option)]
    comparison = compare(folders, out=tmp_path / "out")
    first, second = benchmarks(comparison).records
    assert first[column] != second[column]
    assert not comparison["seeds"]
    assert column.lower() in comparison["kept_apart"][0]["reason"]
    assert ("auroc" in transfers(comparison)["a", "b"]) == transferable


def test_the_trend_counts_each_powered_benchmark_once():
    def member(benchmark, position, gain, status="ok", **settings):
        score = {"auroc": position, "ci": [0, 1]}
        results = {
            "finding": {"probe": {}},
            "about": {
                "model": {"name": "m", "revision": "m"},
                "counts": {"groups": 20},
                "settings": Settings(**settings).model_dump(),
                "cross_validation": "leave one group out",
            },
            "verdicts": {},
            "transitive": {**score, "status": status},
            "position": {"transitive": {**score, "residual_minus_baseline": {"delta": gain}}},
        }
        results["position"] |= {**score, "residual_minus_baseline": None}
        return Member(benchmark, None, results, benchmark)

    members = [member("a", 0.6, 0.3), member("a", 0.6, 0.4), member("b", 0.7, 0.1)]
    members.append(member("weak", 0.9, 0.9, "underpowered"))
    assert next(summaries.trends(members))["status"] == "not testable"
    (trend,) = summaries.trends([*members, member("c", 0.8, 0.2, site="decision")])
    assert (trend["status"], trend["benchmarks"], trend["spearman"]) == ("descriptive", 3, -0.5)
    (trend,) = summaries.trends([*members, member("c", 0.8, 0.2, group_by="task")])
    assert "grouping (entity; task)" in trend["reason"]


def test_the_finding_is_drawn_against_size_for_models_on_one_log(make, tmp_path):
    corpus, roles = giver_taker_corpus(20)

    def run(name, parameters, strength, **options):
        residuals = planted(roles, strength=strength)
        folder = make(name, corpus, residuals, name, ["direct", "ladder"], **options)
        results = json.loads((folder / "results.json").read_text())
        results["about"]["model"]["parameters"] = parameters
        save(folder / "results.json", results)
        return folder

    folders = [run("large", 1_700_000_000, 6), run("small", 135_000_000, 0)]
    comparison = compare([*folders, run("apart", 10**10, 6, folds=4)], out=tmp_path / "out")
    ((small, large),) = comparison["sizes"]
    assert (small["name"], large["name"]) == ("small", "large")
    assert small["bits"]["probe"]["ci"][0] <= 0 < large["bits"]["probe"]["ci"][0]
    assert ">1.7B<" in (tmp_path / "out" / "figures" / "sizes_1.svg").read_text()
    assert "folds" in comparison["kept_apart"][0]["reason"]


def test_attention_transfers_only_where_the_same_head_points(make, tmp_path):
    def run(name, seed, head, model="m"):
        corpus = shop_corpus(20, seed)
        residuals = noise(sum(len(t.steps()) for t in corpus))
        return make(name, corpus, residuals, model, ["direct", "relational"], pointing(head))

    folders = [run("a", 0, 2), run("b", 1, 2), run("c", 2, 0), run("d", 0, 1, "other")]
    comparison = compare(folders, out=tmp_path / "out")
    found = transfers(comparison)
    assert found["a", "b"]["attention"]["within_tool_pair"] > 0.99
    assert found["a", "c"]["attention"]["within_tool_pair"] < 0.9
    ((a, d),) = comparison["models"]
    assert (a["name"], d["name"], d["paper"]["crossed"]) == ("a", "d", 0.5)
    assert (tmp_path / "out" / "figures" / "models_1.pdf").exists()


@pytest.mark.parametrize("fields", [("user", "user"), ("user", "task"), ("task", "user")])
def test_transfer_does_not_train_on_a_group_of_the_field_that_either_run_named(
    make, tmp_path, fields
):
    corpus, roles = giver_taker_corpus()
    memorable, folders = noise(len(roles), width=400), []
    for name, field in zip("ab", fields, strict=True):
        # Other tasks and other words, of the same users, with vectors that can be learnt by heart.
        steps = [[("step", {}, name)] * len(t.steps()) for t in corpus]
        own = [
            chain(*s, id=name + t.id, edges=t.edges, meta={"user": t.id})
            for s, t in zip(steps, corpus, strict=True)
        ]
        folders.append(make(name, own, memorable, group_by=field))
    found = transfers(compare(folders, out=tmp_path / "out"))["a", "b"]
    assert found["shared_groups"] == 40
    assert found["auroc"] < 0.65


@pytest.mark.parametrize(("tools", "same"), [("abcd", True), ("abd", True), ("abde", False)])
def test_one_benchmark_is_a_jaccard_index_of_one_half_as_the_manual_says(tools, same):
    assert _same_tools({"tools": list("abc")}, {"tools": list(tools)}) == same
    assert "Jaccard index" in (Path(__file__).parents[2] / "docs" / "usage.md").read_text("utf-8")
