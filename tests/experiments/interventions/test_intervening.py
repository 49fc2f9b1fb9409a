"""`perturb` and `patch` from end to end, on a tiny model."""

import json
import random
import shutil

import numpy as np
import pytest
from support import HOSTILE, QUICK, tiny_model
from support_agents import force_local_policy, guided_clerk

import edgeprobe
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.agents.shop.choices import choice_trio
from edgeprobe.experiments.interventions import steering
from edgeprobe.experiments.interventions.trials import Trial, lay_out
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.hooks import Patch
from edgeprobe.models.recorded import RecordedModel
from edgeprobe.report.sections.provenance import commands
from edgeprobe.report.sections.steering import knockout_table
from edgeprobe.store.checkpoints import Checkpoints
from edgeprobe.store.folder import RunFolder


@pytest.fixture(scope="module")
def stored(tiny_qwen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    logs = to_json_lines(shop_corpus(24)).replace(b'"get_order"', json.dumps(HOSTILE).encode())
    (folder / "log.jsonl").write_bytes(logs)
    options = {"only": ["direct"], "dtype": "float32", "oracle": "provided", **QUICK}
    edgeprobe.run(folder / "log.jsonl", model=tiny_qwen, out=folder / "run", **options)
    return folder / "run"


@pytest.fixture
def folder(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "run")


def test_both_commands_add_to_the_run_and_survive_an_analysis(folder, cli):
    status, out, _ = cli("perturb", folder, "--limit", 8)
    assert (status, "\x1b" in out) == (0, False)
    assert "With the plan held fixed" in out
    assert cli("patch", folder, "--limit", 6, "--steering-tasks", 2)[0] == 0
    edgeprobe.patch(folder, oracle="typed", limit=1, steering_tasks=0)
    results = edgeprobe.analyze(folder, only=["position"])

    kinds = results["counterfactual"]["teacher_forced"]["kinds"]
    assert kinds["none"]["mean_logit_shift"] < 1e-4 < kinds["empty"]["mean_logit_shift"]
    assert results["patching"]["status"] == results["steering"]["status"] == "not testable"
    patching = results["patching"]["other_oracles"]["provided"]
    assert patching["pairs"] > patching["patched"] == patching["forward"]["pairs"] == 6
    assert patching["forward"]["self_patch"] == 0
    first, *_, last = (shift["donor"]["mean"] for shift in patching["forward"]["layers"])
    assert first == 0 != last
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "Forward-hook patch" in page
    assert "patch DIR --oracle provided --limit 6 --steering-tasks 2" in page
    assert "<img" not in page
    assert (folder / "figures" / "perturbed.pdf").exists()


def test_patching_at_chosen_layers_of_a_probe_on_chosen_layers(folder, monkeypatch):
    monkeypatch.setattr("edgeprobe.report.run_page.write_report", lambda folder: folder)
    edgeprobe.analyze(folder, only=["direct"], layers="0,2")
    results = edgeprobe.patch(folder, patch_layers=[2, 1], limit=5, steering_tasks=0)
    patching, forward = results["patching"], results["patching"]["forward"]
    assert [shift["layer"] for shift in patching["feature"]] == [0, 2]
    assert [at["layer"] for at in forward["behaviour"]] == [1, 2]
    (shift,) = forward["layers"]
    assert (shift["layer"], shift["donor"]["mean"] != 0) == (1, True)
    assert patching["notes"]["forward hook: patched layers with no pooled layer after them"] == 1
    run, patch = commands(results)
    assert ("--layers 0,2" in run, patch.endswith("--patch-layers 1,2")) == (True, True)


def test_live_forks_replan_and_are_audited(tiny_qwen, tmp_path, monkeypatch):
    force_local_policy(monkeypatch, guided_clerk)
    log, folder = tmp_path / "log.jsonl", tmp_path / "run"
    edgeprobe.rollout("shop-guided", model=tiny_qwen, out=log, limit=8, dtype="float32")
    edgeprobe.run(log, model=tiny_qwen, out=folder, only=["direct"], dtype="float32", **QUICK)
    with pytest.raises(edgeprobe.EdgeprobeError, match="another environment"):
        edgeprobe.perturb(folder, live="shop")
    kinds = edgeprobe.perturb(folder, live="shop-guided", kinds=["none", "empty"])[
        "counterfactual"
    ]["live"]["kinds"]
    assert (kinds["none"]["replanned"], kinds["none"]["reward"]["perturbed"]) == (0, 8)
    assert kinds["empty"]["replanned"] == kinds["empty"]["effective_n"] > 0
    assert kinds["empty"]["reward"]["perturbed"] == 8 - kinds["empty"]["effective_n"]


def test_mistakes_get_one_message_and_change_nothing(folder, cli, tmp_path):
    other, before = tiny_model(tmp_path / "other", seed=1), (folder / "results.json").read_bytes()
    cases = {
        "no run folder": ["patch", tmp_path],
        "no perturbation 'bend'": ["perturb", folder, "--kinds", "bend"],
        "needs a run of one `edgeprobe rollout` file": ["perturb", folder, "--live", "shop"],
        "not the model that made this run": ["patch", folder, "--model", other],
        "cannot be '1,99'. Give layers from 0 to": ["patch", folder, "--patch-layers", "1,99"],
        "cannot be 'deep'": ["patch", folder, "--patch-layers", "deep"],
        "Give each run once": ["patch", folder, folder],
    }
    for message, arguments in cases.items():
        status, _, error = cli(*arguments)
        assert (status, message in error) == (1, True), error
    assert (folder / "results.json").read_bytes() == before


def test_steering_spans_and_a_whole_patch_gives_the_donors_logits(stored):
    manifest = edgeprobe.open_run(stored)._stored.manifest
    recorded = RecordedModel.of_run(manifest, ModelChoice(None, "cpu"))
    trios = (choice_trio(random.Random(seed), 0) for seed in range(500))
    trio, trial = next((t, found) for t in trios if (found := lay_out(recorded.dialect, t)))
    ours, donors, _ = trial.contexts
    text = {
        name: recorded.checkpoint.tokenizer.decode(ours[span]) for name, span in trial.spans.items()
    }
    assert text["request"].strip() == trio[0].request
    assert text["outputs"].strip() == trio[0].output(0) + trio[0].output(1)
    assert text["source calls"].count("get_order") == 2
    assert "item" not in text["source calls"]
    assert all(o.item in text["outputs without ids"] for o in trio[0].orders)
    assert not any(o.payment_id in text["outputs without ids"] for o in trio[0].orders)
    assert text["decision"].endswith('"refund", "arguments": {"payment_id": "M')

    donor, differing = (
        recorded.engine.run(donors, read=range(len(donors))),
        np.flatnonzero(ours != donors),
    )
    patch = Patch(differing, [0], donor.residuals[differing, :1])
    assert recorded.engine.run(ours, patch=patch).logits == pytest.approx(donor.logits, abs=1e-3)


def test_steering_and_knock_outs_from_end_to_end(stored, monkeypatch):
    """A tiny model never chooses rightly, so here it chooses between the two sources alone."""

    def choice(trial, logits):
        lead = float(logits[0, trial.answers[1]] - logits[0, trial.answers[0]])
        return next(clean, int(lead > 0)), lead

    def always_right(*arguments):
        nonlocal clean
        clean = iter([0, 2, 3])
        return checked(*arguments)

    clean, checked = iter(()), steering._clean
    monkeypatch.setattr(Trial, "choice", choice)
    monkeypatch.setattr(steering, "_clean", always_right)
    monkeypatch.setattr(steering, "_DRAWS_A_TASK", 200)
    recorded = RecordedModel.of_run(RunFolder(stored).manifest, ModelChoice(None, "cpu"))
    heads = [(block, head) for block in (2, 1, 0) for head in range(4)]
    found = steering.run(recorded.engine, recorded.dialect, 2, 0, Checkpoints(), heads)
    assert (found["tasks"], found["confirmed"]["tasks"]) == (2, 4)
    assert [cut["heads"] for cut in found["knockouts"]] == [["3.0"], ["3.0", "3.1", "3.2", "3.3"]]
    assert all(cut["margin"]["mean"] != 0 for cut in found["knockouts"])
    assert len(knockout_table({"steering": found}).rows) == 2


def test_knocking_out_a_head_equals_zeroing_its_weights(stored):
    engine = RecordedModel.of_run(RunFolder(stored).manifest, ModelChoice(None, "cpu")).engine
    tokens = np.arange(20, 60, dtype=np.int32)
    clean = engine.run(tokens).logits
    patch = Patch(np.arange(40), [], np.empty((40, 0, 0), np.float32), [(1, 2)])
    found = engine.run(tokens, patch=patch).logits
    engine.model.model.layers[1].self_attn.o_proj.weight.data[:, 16:24] = 0
    expected = engine.run(tokens).logits
    assert (found - expected).abs().max() < 1e-4 < (found - clean).abs().max()
