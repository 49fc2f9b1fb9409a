"""Recipes, finding files, going on after a stop, and the claims' rules."""

import json
import shutil
from functools import partial

import pytest
from support import HOSTILE, QUICK
from support_agents import guided_clerk
from support_cluster import local_cluster
from support_server import scripted, serving

import edgeprobe
from edgeprobe import EdgeprobeError, replicate
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.replication import claims, plan
from edgeprobe.replication.recipe import BUNDLED, Benchmark, read_recipe
from edgeprobe.replication.sources import find_sources
from edgeprobe.results.run import EXPERIMENTS

KEPT = ("direct", "transitive", "position")
RECIPE = f"""
skip = {json.dumps([name for name in EXPERIMENTS if name not in KEPT])}
model = {{ name = "nowhere/none" }}
paper = {{ resamples = {QUICK["resamples"]} }}
strict = {{ resamples = {QUICK["resamples"]} }}
[benchmarks.retail]
title = {json.dumps(HOSTILE)}
files = ["first.jsonl"]
[benchmarks.other]
files = ["second.jsonl"]
"""


@pytest.fixture
def own(tmp_path, tiny_qwen, monkeypatch):
    """The arguments for a recipe of two small logs, of which the second is missing."""
    monkeypatch.setattr("edgeprobe.report.run_page.write_report", lambda folder: None)
    for figure in ("trend_figure", "_run_figures"):
        monkeypatch.setattr(f"edgeprobe.report.replication.{figure}", lambda *_: {})
    (data := tmp_path / "data" / "deep").mkdir(parents=True)
    (data / "first.jsonl").write_bytes(to_json_lines(shop_corpus(3)))
    (recipe := tmp_path / "mine.toml").write_text(RECIPE, encoding="utf-8")
    return {"recipe": recipe, "out": tmp_path / "out", "model": tiny_qwen, "data": data.parent}


def test_it_goes_on_from_what_is_there(own, monkeypatch, cli):
    analysed, analyze, first = [], plan.results.analyze, own["data"] / "deep" / "first.jsonl"

    def counting(folder, **options):
        analysed.append(folder.name)
        if len(analysed) == 2:
            raise KeyboardInterrupt
        return analyze(folder, **options)

    def run(**more):
        before = len(analysed)
        return replicate(**own, **more), analysed[before:]

    # A capture that was made elsewhere is taken over, and the model never runs again for it.
    made = edgeprobe.capture(first, model=own["model"], out=own["out"].with_name("made"))
    shutil.copytree(made.folder, own["out"] / "runs" / "retail")
    monkeypatch.setattr(plan.results, "analyze", counting)
    with monkeypatch.context() as patch:
        patch.setattr("edgeprobe.models.loading.TrainedWeights.load", None)
        with pytest.raises(KeyboardInterrupt):
            run()
        result, redone = run()
    assert redone == ["retail.strict"]
    assert "holds no second.jsonl" in result["benchmarks"][1]["reason"]
    assert len(result["benchmarks"]) == 7
    assert "<img src=x" not in (own["out"] / "report.html").read_text("utf-8")

    first.with_name("second.jsonl").write_bytes(to_json_lines(shop_corpus(3, 1)))
    result, redone = run(benchmarks=["other"])
    assert redone == ["other", "other.strict"]
    assert all(row["ours"] for row in result["benchmarks"][:2])

    # Other tasks are refused, and nothing is lost or shown as theirs.
    with pytest.raises(EdgeprobeError, match="--force"):
        run(limit=2)
    assert run() == (result, [])
    (own["out"] / "runs" / "other" / "results.json").unlink()
    assert run()[1] == ["other"]
    forced, _ = run(limit=2, force=True)
    assert (
        forced["benchmarks"][0]["strict"]["groups"] <= 2 < result["benchmarks"][0]["ours"]["groups"]
    )

    flags = [f"--{key}={own[key]}" for key in ("out", "model", "data")]
    status, out, _ = cli("replicate", own["recipe"], *flags, "--limit", 2)
    assert status == 0
    assert "ToolHop. It is not in this recipe." in out
    assert "\x1b" not in out


def test_a_cluster_and_a_busy_server_give_what_one_task_at_a_time_does(own, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    live = 'environment = "shop-guided"\nlimit = 6\nperturb = { live = true, kinds = ["empty"] }'
    own["recipe"].write_text(RECIPE.replace('files = ["first.jsonl"]', live), encoding="utf-8")

    def figures(name, **elsewhere):
        result = replicate(**own | {"out": tmp_path / name}, **elsewhere)
        assert not [step for step in result["undone"] if "retail" in step]
        results = json.loads((tmp_path / name / "runs/retail/results.json").read_bytes())
        return results["direct"], results["counterfactual"]["live"]["kinds"]["empty"]

    with (
        serving(partial(scripted, guided_clerk)) as url,
        local_cluster(workers=1, threads=2) as cluster,
    ):
        serial = figures("serial", server=url, concurrency=1)
        assert figures("spread", server=url, scheduler=cluster.scheduler_address) == serial
        assert serial[1]["replanned"] == serial[1]["effective_n"] > 0
        assert cluster.scheduler.n_tasks > 6


def test_a_dry_run_counts_tokens_without_weights(own, tmp_path, cli):
    bare = shutil.copytree(own["model"], tmp_path / "bare")
    (bare / "model.safetensors").unlink()
    steps = {s["step"]: s for s in replicate(**own | {"model": bare}, dry_run=True)}
    counted = plan.runs.dry_run(own["data"] / "deep" / "first.jsonl", model=bare).cost
    capture = steps["capture retail"]
    assert (capture["tokens"], capture["is_estimate"]) == (counted.tokens_shared, False)
    assert "holds no second.jsonl" in steps["analyze other.strict"]["state"]

    flags = "--model", bare, "--second-model", bare, "--data", own["data"], "--out", own["out"]
    _, out, _ = cli("replicate", "paper", "--dry-run", "--benchmarks", "toolhop", *flags)
    rollout = next(line for line in out.splitlines() if line.startswith("rollout toolhop"))
    assert all(part in rollout for part in ("4,975,000", "MB", "estimated", "cannot start (1)"))
    assert "edgeprobe fetch toolhop" in out
    assert not own["out"].exists()


def test_a_folder_of_other_things_is_refused_before_any_work(own):
    own["out"].mkdir()
    (own["out"] / "report.html").write_text("mine")
    with pytest.raises(EdgeprobeError, match="Choose another --out"):
        replicate(**own)
    assert [path.name for path in own["out"].iterdir()] == ["report.html"]


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ("limit = ", "Invalid value"),
        ("limt = 3", "benchmarks.other.limt"),
        ('environment = "os:system"', "'os:system' is none of"),
        ('tools = ["../keys.json"]', "within --data"),
        ("seeds = [1, 2]", "need an environment"),
        ('transfer_to = "other"', "another benchmark"),
        ("second_model = true", "there is none"),
        ('skip = ["direct"]', "cannot be skipped"),
        ('[benchmarks."../up"]\nfiles = ["a"]', "should match pattern"),
        ("[benchmarks.empty]", "needs an environment, a download or files"),
    ],
)
def test_a_bad_recipe_is_named_with_its_fault(tmp_path, added, message):
    (path := tmp_path / "bad.toml").write_text(RECIPE + added, encoding="utf-8")
    with pytest.raises(EdgeprobeError, match=rf"bad\.toml.*{message}"):
        read_recipe(path)


@pytest.mark.parametrize("name", BUNDLED)
def test_the_bundled_recipes_have_the_papers_benchmarks_and_folds(name):
    recipe = read_recipe(name)
    six = {"retail", "toolhop", "complexfuncbench", "telecom", "taskbench", "bfcl"}
    assert six <= recipe.benchmarks.keys()
    assert (recipe.main, recipe.paper.group_by, recipe.paper.folds) == ("retail", "task", "logo")


def test_a_download_is_found_in_the_cache_and_a_failed_one_has_a_remedy(tmp_path, monkeypatch):
    def fetch(names):
        raise EdgeprobeError("No network.")

    monkeypatch.setattr("edgeprobe.replication.sources.user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr("edgeprobe.replication.sources.fetch", fetch)
    benchmark = Benchmark(download="toolhop")
    assert "--data" in find_sources(benchmark, None, may_download=True).lack
    (path := tmp_path / "toolhop" / "ToolHop.json").parent.mkdir()
    path.write_text("[]")
    assert find_sources(benchmark, None, may_download=False).files == (path,)


@pytest.mark.parametrize(
    ("ci", "status", "answer"),
    [
        ((0.01, 0.09), "ok", "held"),
        ((0.01, 0.09), "underpowered", "cannot tell"),
        ((-0.01, 0.09), "ok", "cannot tell"),
        ((-0.01, 0.01), "ok", "did not hold"),
    ],
)
def test_a_gain_is_judged_by_its_interval(ci, status, answer):
    results = {"direct": {"status": status}, "gain": {"delta": sum(ci) / 2, "ci": ci}}
    assert claims.gains("", results, "direct", "gain")["answer"] == answer


def test_a_claim_needs_every_test():
    def answer(*answers):
        return claims.outcome([{"answer": own} for own in answers])["answer"]

    assert answer("held", "held") == "held"
    assert answer("held", "cannot tell") == answer() == "cannot tell"
    assert answer("held", "cannot tell", "did not hold") == "did not hold"


def test_the_papers_contrast_can_hold_where_one_measure_shows_none():
    def effect(d, mean, p):
        return {
            "cohens_d": d,
            "cohens_d_ci": (d - 0.1, d + 0.1),
            "mean_shift": mean,
            "wilcoxon_p": p,
        }

    kinds = {
        "empty": {"plan_shift_paper": effect(0.9, 1, 0)},
        "swap": {"oracle_distance": effect(0, 0, 1)},
    }
    result = {
        "status": "ok",
        "kinds": kinds,
        "structure_minus_value": {"swap": effect(0, 0.1, 0.6)},
    }
    assert claims.as_in_the_paper("", result, "swap")["answer"] == "held"
    assert claims.on_one_measure("", result, "swap")["answer"] == "did not hold"
    result["structure_minus_value"]["swap"] = effect(0.5, 1, 0.01)
    assert claims.on_one_measure("", result, "swap")["answer"] == "held"
