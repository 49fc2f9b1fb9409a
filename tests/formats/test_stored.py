"""What each format version stored still opens whole, and can be worked on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import edgeprobe
from edgeprobe.logs import trajectory
from edgeprobe.probes import saved
from edgeprobe.results import files
from edgeprobe.results.explorer import ExplorerData
from edgeprobe.store import manifest
from edgeprobe.store.layout import SITES

NEWEST = max(module.VERSION for module in (manifest, files, saved, trajectory))


@pytest.fixture(params=range(1, NEWEST + 1))
def expected(request, tmp_path, monkeypatch):
    source = Path(__file__).parent / f"version-{request.param}"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def test_a_run_opens_and_is_redrawn(expected, cli):
    run = edgeprobe.open_run("run")
    assert {s: run.residuals(s)[-1].tolist() for s in SITES} == expected["last residuals"]
    assert run.token_ids(0) == expected["first tokens"]
    assert cli("report", "run")[0] == 0
    assert set(expected["tables"]) <= {path.name for path in Path("run/tables").iterdir()}


def test_a_run_goes_on_and_keeps_its_results(expected):
    before = json.loads(Path("run/results.json").read_text())
    next(Path("run/shards").iterdir()).unlink()
    names, settings = ["direct", "relational", "random_init"], before["about"]["settings"]
    after = edgeprobe.run("trajectories.jsonl", model="model", out="run", only=names, **settings)
    assert set(after) >= set(before)
    for name in names:
        assert after[name]["auroc"] == pytest.approx(before[name]["auroc"], abs=0.005)
    last = edgeprobe.open_run("run").residuals()[-1]
    np.testing.assert_allclose(last, expected["last residuals"]["call-end"], atol=1e-4)


def test_parts_merge(expected, cli):
    assert cli("merge", "split")[0] == 0
    merged, whole = (edgeprobe.open_run(name).residuals() for name in ("split", "run"))
    np.testing.assert_allclose(merged, whole[: len(merged)], atol=1e-4)


def test_a_probe_decodes(expected):
    found = edgeprobe.decode("trajectories.jsonl", probe="run/probe.json", limit=1, dtype="float32")
    assert np.ptp(np.array(expected["probabilities"])[:, 2]) > 0.01
    np.testing.assert_allclose(
        found["graphs"][0]["probabilities"], expected["probabilities"], atol=1e-4
    )


@pytest.mark.parametrize("name", ["trajectories.jsonl", "rollout.jsonl"])
def test_a_trajectory_file_loses_nothing(expected, cli, name):
    assert cli("convert", name, "--out", "again.jsonl")[0] == 0
    lines = (Path(path).read_text().splitlines() for path in (name, "again.jsonl"))
    for old, new in zip(*(map(json.loads, text) for text in lines), strict=True):
        assert all(new[key] == value for key, value in old.items() if key != "version")


def test_a_rollout_goes_on(expected):
    options = {"max_new_tokens": 6, "max_turns": 2, "device": "cpu", "dtype": "float32"}
    first = Path("rollout.jsonl").read_text()
    assert (
        edgeprobe.rollout("shop", model="model", out="rollout.jsonl", limit=2, **options)["tasks"]
        == 2
    )
    assert Path("rollout.jsonl").read_text().startswith(first)


def test_a_run_is_analysed_perturbed_and_read_as_tables(expected):
    before = json.loads(Path("run/results.json").read_text())
    run = edgeprobe.open_run("run")
    assert (
        len(run.pairs())
        == len(run.scores())
        == len(run.attention())
        == before["about"]["counts"]["pairs"]
    )
    edgeprobe.analyze("run", only=["direct", "surface"])
    shutil.rmtree("run/counterfactuals")
    after = edgeprobe.perturb("run", limit=3, kinds="empty,flip")
    assert set(after) >= set(before)
    assert after["surface"]["auroc"] == pytest.approx(before["surface"]["auroc"], abs=0.005)
    old, new = (r["counterfactual"]["teacher_forced"]["kinds"]["empty"] for r in (before, after))
    assert new["mean_logit_shift"] == pytest.approx(old["mean_logit_shift"], abs=1e-3)
    assert Path("run/probe.json").exists()


@pytest.mark.parametrize("expected", range(2, NEWEST + 1), indirect=True)
def test_a_users_oracle_site_scorer_and_experiment_open_without_their_code(expected):
    run = edgeprobe.open_run("own")
    pairs = run.pairs()
    assert pairs.direct.tolist() == (pairs.j - pairs.i == 1).tolist()
    assert run.residuals("first_token").shape == run.residuals().shape
    results = edgeprobe.analyze("own", only=["position"])
    assert results["custom"] == {"size": {"pairs": len(pairs)}}
    assert list(results["scorers"]) == ["GaussianNB"]


def test_results_open_in_todays_shape_with_every_figure_kept(expected):
    def is_kept(saved, opened):
        if isinstance(saved, dict):
            return all(is_kept(value, opened[key]) for key, value in saved.items())
        if isinstance(saved, list):
            return all(is_kept(*pair) for pair in zip(saved, opened, strict=True))
        return saved == opened

    results = files.read_results(Path("run"))
    assert is_kept(json.loads(Path("run/results.json").read_text()), results)
    assert results["finding"]["probe"]["stopped"] == "underpowered"
    TypeAdapter(ExplorerData).validate_python(files.read_graphs(Path("run"), results["about"]))
    files.write_json(Path("run/results.json"), results)
    assert files.read_results(Path("run")) == results


@pytest.mark.parametrize("expected", range(3, NEWEST + 1), indirect=True)
def test_authors_restarts_and_times_open(expected):
    messages = edgeprobe.open_run("run").trajectories[-1].messages
    (summary,) = (message for message in messages if message.restart)
    assert (summary.written_by, summary.restart.before) == ("harness", (0,))
    assert messages[1].time == "2025-01-01T09:01:00Z"


@pytest.mark.parametrize("expected", range(4, NEWEST + 1), indirect=True)
def test_the_residuals_of_outputs_and_arguments_open(expected):
    run = edgeprobe.open_run("run")
    arguments = run.residuals("argument-mean")
    assert arguments[0].tolist() == expected["first arguments"]
    assert run.arguments()["name"][0] in run.calls().arguments[0]
    assert len(run.arguments()) == len(arguments)
    assert run.residuals("output-mean").shape == run.residuals().shape
