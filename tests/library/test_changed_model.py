"""No stored or cached vector outlives a change to a model that the user has loaded."""

import json

import numpy as np
import pytest
import torch
from support import QUICK
from support_capture import TALKS, assert_same_vectors
from transformers import AutoModelForCausalLM, AutoTokenizer

import edgeprobe
from edgeprobe import EdgeprobeError, open_run
from edgeprobe.agents.shop import shop_corpus
from edgeprobe.capturing import repeating
from edgeprobe.capturing.corpus import capture_corpus
from edgeprobe.logs.corpus import Corpus
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.choice import ModelChoice
from edgeprobe.models.loading import find_checkpoint

TOKENS = np.arange(5, 105, dtype=np.int32)


def add_hook(model):
    return model.model.layers[1].register_forward_hook(lambda _, __, output: output * 1.02)


def add_late_hook(model):
    def steer(_, __, output):
        return output + (output.shape[1] > 60)

    model.model.layers[1].register_forward_hook(steer)


def swap_a_module(model):
    model.model.layers[1].mlp.act_fn = torch.nn.ReLU()


def set_an_attribute(model):
    model.model.layers[1].self_attn.scaling *= 2


def edit_one_tokens_weights(model):
    model.get_input_embeddings().weight.data[50, 0] += 1


UNSEEN_IN_WEIGHTS = [add_hook, add_late_hook, swap_a_module, set_an_attribute]


def loaded(folder, dtype="float32"):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    return {"model": model, "tokenizer": AutoTokenizer.from_pretrained(folder)}


def capture(folder, **model):
    capture_corpus(Corpus(TALKS), ModelChoice(**model), folder)
    return open_run(folder)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("change", UNSEEN_IN_WEIGHTS)
def test_a_folder_refuses_a_model_that_behaves_differently(change, dtype, tiny_qwen, tmp_path):
    given = loaded(tiny_qwen, dtype)
    before = capture(tmp_path, **given).residuals()
    given["model"].model.layers[0].register_forward_hook(lambda *_: None)
    assert np.array_equal(capture(tmp_path, **given).residuals(), before)
    change(given["model"])
    with pytest.raises(EdgeprobeError, match="behaves differently"):
        capture(tmp_path, **given)
    assert np.array_equal(open_run(tmp_path).residuals(), before)


def test_a_hooked_models_folder_refuses_the_plain_model(tiny_qwen, tmp_path):
    given = loaded(tiny_qwen)
    add_hook(given["model"])
    hooked = capture(tmp_path, **given)
    with pytest.raises(EdgeprobeError, match="give the model as it was"):
        capture(tmp_path, model=tiny_qwen)
    assert_same_vectors(capture(tmp_path, **given), hooked)


def test_an_older_folder_is_checked_too(tiny_qwen, tmp_path):
    capture(tmp_path, model=tiny_qwen, dtype="float32")
    manifest = json.loads((path := tmp_path / "manifest.json").read_text())
    manifest.pop("loaded_on", None)
    path.write_text(json.dumps(manifest | {"version": 2}))
    given = loaded(tiny_qwen)
    assert capture(tmp_path, **given).finished
    add_hook(given["model"])
    with pytest.raises(EdgeprobeError, match="give the model by its name"):
        capture(tmp_path, **given)


def test_another_machine_may_round_otherwise(tiny_qwen, tmp_path, monkeypatch):
    capture(tmp_path, **(given := loaded(tiny_qwen, "bfloat16")))
    monkeypatch.setattr(repeating, "machine_of", lambda _: "another")
    given["model"].model.layers[2].register_forward_hook(lambda _, __, output: output * 1.01)
    assert capture(tmp_path, **given).finished
    swap_a_module(given["model"])
    with pytest.raises(EdgeprobeError, match="behaves differently"):
        capture(tmp_path, **given)


def test_perturb_and_patch_refuse_it_as_well(tiny_qwen, tmp_path):
    given = loaded(tiny_qwen)
    edgeprobe.run(shop_corpus(6), out=tmp_path, only=["direct"], **given, **QUICK)
    add_hook(given["model"])
    for intervene in (edgeprobe.perturb, edgeprobe.patch):
        with pytest.raises(EdgeprobeError, match="behaves differently"):
            intervene(tmp_path, limit=1, **given)


@pytest.mark.parametrize("change", [*UNSEEN_IN_WEIGHTS, edit_one_tokens_weights])
def test_an_engine_forgets_its_cache_only_when_the_model_changes(change, tiny_qwen):
    engine = start_engine(model := loaded(tiny_qwen)["model"])
    before = engine.run(TOKENS).logits
    assert not engine.forget_if_changed()
    assert len(engine.cached()) == len(TOKENS)
    assert torch.allclose(engine.run(TOKENS).logits, before, atol=1e-4)
    change(model)
    assert [engine.forget_if_changed(), engine.forget_if_changed()] == [True, False]
    after = model(torch.tensor(TOKENS[None]).long()).logits[0, -1:]
    assert not torch.allclose(before, after, atol=1e-4)
    assert torch.allclose(engine.run(TOKENS).logits, after, atol=1e-4)


def test_a_model_of_our_own_is_not_run_for_the_check(tiny_qwen):
    engine, passes = find_checkpoint(ModelChoice(tiny_qwen)).engine("cpu", "float32"), []
    engine.model.register_forward_pre_hook(lambda *_: passes.append(1))
    assert (engine.forget_if_changed(), passes) == (False, [])
