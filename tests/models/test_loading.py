"""Revisions, adapters, quantised checkpoints, kernels and a lack of memory."""

import json
import shutil
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from support import QUICK, tiny_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

import edgeprobe
from edgeprobe import EdgeprobeError, pipeline
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing.untrained import RandomWeights, drawn_in_place
from edgeprobe.logs.corpus import read_logs
from edgeprobe.logs.trajectory import to_json_lines
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.engine import Engine
from edgeprobe.utils.devices import choose_device, solver_device

SHOP = [t.model_copy(update={"tools": ()}) for t in shop_corpus(8)]
OLD, NEW = "a" * 40, "b" * 40


def captured(model, out, **choice):
    pipeline.capture(read_logs(SHOP[:1]), ModelChoice(model, "cpu", "float32", **choice), out)
    return edgeprobe.open_run(out).residuals(), json.loads((out / "manifest.json").read_text())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The hub's cache, offline, with two commits of a/b. Gives a function that moves main."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for seed, commit in enumerate((OLD, NEW)):
        tiny_model(tmp_path / "models--a--b/snapshots" / commit, seed=seed)
    (refs := tmp_path / "models--a--b/refs").mkdir()
    (refs / "v1").write_text(OLD)
    return (refs / "main").write_text


def test_a_new_commit_locks_nobody_out_of_their_run(hub, tmp_path):
    out, played = tmp_path / "run", tmp_path / "played.jsonl"
    options = {"model": "a/b", "out": out, "only": ["relational"], "group_by": "task", **QUICK}
    short = {"model": "a/b", "out": played, "max_new_tokens": 2, "max_turns": 1}
    hub(OLD)
    first = edgeprobe.run(SHOP, **options)
    edgeprobe.rollout("shop", limit=1, **short)
    hub(NEW)
    assert edgeprobe.run(SHOP, **options)["relational"] == first["relational"]
    assert edgeprobe.rollout("shop", limit=2, **short)["tasks"] == 2
    assert "counterfactual" in edgeprobe.perturb(out, kinds=["empty"], limit=2)
    assert edgeprobe.patch(out, limit=1, steering_tasks=1)["about"]["model"]["revision"] == OLD
    assert edgeprobe.decode(SHOP[:1], probe=out / "probe.json")["graphs"]
    assert captured("a/b", tmp_path / "new")[1]["model"]["revision"] == NEW
    assert captured("a/b", tmp_path / "tag", revision="v1")[1]["model"]["revision"] == OLD
    with pytest.raises(EdgeprobeError, match="different model"):
        edgeprobe.run(SHOP, revision="main", **options)


def test_a_trained_lora_gives_the_merged_models_residuals(tiny_qwen, tmp_path):
    base, tokenizer = (
        kind.from_pretrained(tiny_qwen) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    model = get_peft_model(
        base, LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM")
    )
    optimiser, ids = torch.optim.Adam(model.parameters(), 0.02), torch.arange(20, 60)[None]
    for _ in range(5):
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    model.save_pretrained(alone := tmp_path / "alone")
    model.save_pretrained(shutil.copytree(tiny_qwen, beside := tmp_path / "beside"))
    loaded, _ = captured(model, tmp_path / "0", tokenizer=tokenizer)
    merged, _ = captured(model.merge_and_unload(), tmp_path / "1", tokenizer=tokenizer)
    plain, of_base = captured(tiny_qwen, tmp_path / "2")
    assert np.linalg.norm(plain - merged) > 0.1 * np.linalg.norm(merged)
    assert np.linalg.norm(loaded - merged) < 1e-4 * np.linalg.norm(merged)
    for folder in (alone, beside):
        found, manifest = captured(folder, folder.with_suffix(".run"))
        assert np.linalg.norm(found - merged) < 1e-4 * np.linalg.norm(merged)
        assert manifest["model"]["adapter"]["base_revision"] == of_base["model"]["revision"]
        assert manifest["model"]["revision"] != of_base["model"]["revision"]
    weights = load_file(path := beside / "model.safetensors")
    save_file({key: value for key, value in weights.items() if "up_proj" not in key}, path)
    with pytest.raises(EdgeprobeError, match=r"lacks \d+ weights"):
        captured(beside, tmp_path / "incomplete")
    weights = load_file(path := alone / "adapter_model.safetensors")
    save_file({key.replace("layers", "blocks"): value for key, value in weights.items()}, path)
    with pytest.raises(EdgeprobeError, match="fit no part"):
        captured(alone, tmp_path / "3")
    path.rename(path.with_suffix(".bin"))
    with pytest.raises(EdgeprobeError, match="pickles are not read"):
        captured(alone, tmp_path / "4")


def quantised(model, folder, settings):
    config = json.loads((shutil.copytree(model, folder) / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return folder


@pytest.mark.parametrize("sign", ["config", "unnamed", "side file", "scales"])
def test_an_unknown_quantisation_is_refused(tiny_qwen, tmp_path, sign):
    settings = {"config": {"quant_method": "modelopt"}, "unnamed": {"bits": 4}}.get(sign)
    folder = quantised(tiny_qwen, tmp_path / "model", settings)
    if sign == "side file":
        (folder / "hf_quant_config.json").write_text("{}")
    if sign == "scales":
        scale = {"model.layers.0.mlp.up_proj.weight_scale": torch.ones(1)}
        save_file(load_file(folder / "model.safetensors") | scale, folder / "model.safetensors")
    with pytest.raises(EdgeprobeError, match=r"quantised with .*cannot load"):
        captured(folder, tmp_path / "run")


def test_a_known_quantisation_is_loaded_recorded_and_sized(tiny_qwen, tmp_path, cli):
    settings = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [8, 8]}
    folder = quantised(tiny_qwen, tmp_path / "model", settings)
    weights = load_file(folder / "model.safetensors")
    for key in [key for key in weights if key.endswith("_proj.weight")]:
        weights[f"{key}_scale_inv"] = torch.full([size // 8 for size in weights[key].shape], 0.01)
        weights[key] = (weights[key] / 0.01).to(torch.float8_e4m3fn)
    save_file(weights, folder / "model.safetensors")
    (found, manifest), (plain, _) = (
        captured(folder, tmp_path / "a"),
        captured(tiny_qwen, tmp_path / "b"),
    )
    assert 0 < np.linalg.norm(found - plain) < 0.3 * np.linalg.norm(plain)
    assert manifest["model"]["quantization"] == "fp8"
    (log := tmp_path / "log").write_bytes(to_json_lines(SHOP))
    shown = cli("run", log, "--model", folder, "--dry-run", "--dtype", "float32")[1]
    stored = sum(w.nbytes for key, w in weights.items() if "scale" not in key)
    assert f"{stored / 1000:.1f} kB of weights" in shown
    engine, _ = RandomWeights(AutoConfig.from_pretrained(folder), 0, "float32", "cpu").load()
    assert {weights.dtype for weights in engine.model.parameters()} == {torch.float32}


def test_random_weights_can_be_drawn_where_they_will_stay(tiny_qwen):
    def drawn(seed):
        torch.manual_seed(seed)
        return drawn_in_place(AutoConfig.from_pretrained(tiny_qwen), "float32", "cpu")

    first, again, other = (drawn(seed)(torch.arange(9)[None]).logits for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    assert drawn(0).model.layers[0].mlp.up_proj.weight.std().item() == pytest.approx(0.2, rel=0.1)


def test_the_trained_model_is_gone_when_the_random_one_is_placed(tiny_qwen, tmp_path, monkeypatch):
    models, alive, start, draw = [], [], Engine.__init__, AutoModelForCausalLM.from_config

    def started(engine, model, *more):
        models.append(weakref.ref(model))
        start(engine, model, *more)

    def drawing(*given, **more):
        alive.append([model() for model in models if model()])
        return draw(*given, **more)

    monkeypatch.setattr(Engine, "__init__", started)
    monkeypatch.setattr(AutoModelForCausalLM, "from_config", drawing)
    edgeprobe.run(SHOP[:4], model=tiny_qwen, out=tmp_path, only=["random_init"], **QUICK)
    # The first has no weights, and only counts the parameters.
    assert alive == [[], []]


def test_hub_kernels_are_off_and_any_that_were_loaded_are_recorded(
    tiny_qwen, tmp_path, monkeypatch
):
    asked, kernel = [], SimpleNamespace(repo_info=SimpleNamespace(repo_id="k/fp8", revision=OLD))
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, on, *more: asked.append(on))
    monkeypatch.setattr("kernels.get_loaded_kernels", lambda: [kernel])
    assert captured(tiny_qwen, tmp_path)[1]["software"]["k/fp8"] == OLD
    assert asked == [False]


@pytest.mark.parametrize("broken", [(AutoModelForCausalLM, "from_pretrained"), (Engine, "run")])
def test_a_lack_of_memory_gets_a_remedy(tiny_qwen, tmp_path, monkeypatch, broken):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    edgeprobe.run(SHOP[:4], model=tiny_qwen, out=tmp_path / "run", only=["direct"], **QUICK)
    monkeypatch.setattr(*broken, fail)
    for command in (
        lambda: edgeprobe.rollout("shop", model=tiny_qwen, out=tmp_path / "played", limit=1),
        lambda: edgeprobe.patch(tmp_path / "run", steering_tasks=1),
        lambda: edgeprobe.explain(SHOP[:1], model=tiny_qwen),
    ):
        with pytest.raises(EdgeprobeError, match=r"ran out of memory\. Free it"):
            command()


def test_apples_gpu_runs_the_model_and_the_cpu_the_probes(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(EdgeprobeError, match="needs a Mac"):
        choose_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (choose_device("mps").type, solver_device("mps").type) == ("mps", "cpu")
