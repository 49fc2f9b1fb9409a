"""Models whose attention does more than ours, against their own plain pass past that length."""

from functools import partial

import numpy as np
import pytest
import torch
from support import tiny_model
from transformers import AutoModelForCausalLM

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.spans import read_spans
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.engine import CHUNK_TOKENS, Engine
from edgeprobe.models.tokens import Layout, Span

TOKENS = np.random.default_rng(0).integers(5, 40, 200, dtype=np.int32)
LAYOUT = Layout(np.array([[192, 196]]), np.array([[10, 60], [100, 150]]))
SPANS = [Span(TOKENS[:40], 39), Span(TOKENS[:130], 129), Span(TOKENS, 190, LAYOUT)]
INDEXED = {"layer_types": ["indexed_attention"] * 3, "index_block_size": 16, "index_topk_blocks": 4}
INDEXED |= {"index_n_heads": 2, "index_head_dim": 8, "rotary_dim": 4, "num_local_experts": 4}
INDEXED |= {"dense_intermediate_size": 16, "shared_intermediate_size": 16}
# Each reads every key up to 64 tokens, and chooses among them from there on.
SPARSE = {"doge": {"keep_window_size": 64}, "minimax_m3_vl_text": INDEXED}


def loaded(folder, family="qwen3", dtype="float32", attention="sdpa", **changes):
    path = tiny_model(folder, family, **changes)
    return AutoModelForCausalLM.from_pretrained(path, dtype=dtype, attn_implementation=attention)


@torch.no_grad()
def plain(model, span):
    """The mean residuals that enter each block."""
    ids = torch.tensor(span.tokens[None]).long()
    states = model(ids, use_cache=False, output_hidden_states=True).hidden_states[:-1]
    return torch.cat(states)[:, span.start :].float().mean(1).numpy()


def assert_reads_as_plain(engine):
    reads = dict(read_spans(engine, plan_passes(SPANS, engine.limits)))
    for index, span in enumerate(SPANS):
        np.testing.assert_allclose(reads[index].vectors[:-1], plain(engine.model, span), atol=1e-3)
    assert reads[2].heads == (4, 4, 4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", SPARSE)
def test_sparse_attention_gives_the_models_own_residuals(family, dtype, tmp_path):
    assert_reads_as_plain(start_engine(loaded(tmp_path, family, dtype, **SPARSE[family])))


def test_so_it_does_when_it_is_eager(tmp_path):
    assert_reads_as_plain(
        start_engine(loaded(tmp_path, "doge", attention="eager", **SPARSE["doge"]))
    )


def test_a_model_that_reads_ahead_sees_no_later_context(tmp_path):
    assert_reads_as_plain(start_engine(loaded(tmp_path, "megatron-bert", attention="eager")))


def every_other_key(_, args, kwargs):
    """Past 64 tokens, a token reads only itself and the keys at even places."""
    queries = kwargs["position_ids"][0][:, None]
    if queries.max() >= 64:
        keys = torch.arange(queries.max() + 1)
        mask = (keys == queries) | ((keys < queries) & (keys % 2 == 0))
        return args, kwargs | {"attention_mask": mask[None, None]}
    return None


@pytest.mark.parametrize("use", ["capture", "logits"])
def test_attention_that_turns_sparse_only_at_some_length_is_caught_there(
    use, tmp_path, monkeypatch
):
    monkeypatch.setitem(CHUNK_TOKENS, "cpu", 50)
    model = loaded(tmp_path)
    model.model.layers[1].self_attn.register_forward_pre_hook(every_other_key, with_kwargs=True)
    engine = start_engine(model)
    assert engine.mode == "batched"
    if use == "capture":
        assert_reads_as_plain(engine)
    else:
        logits = model(torch.tensor(TOKENS[None]).long()).logits[0, -1:]
        assert torch.allclose(engine.run(TOKENS).logits, logits, atol=1e-4)


@pytest.mark.parametrize("chunk", [1, 50])
def test_transformers_own_attention_is_read_as_ours_is(chunk, tmp_path, monkeypatch):
    monkeypatch.setitem(CHUNK_TOKENS, "cpu", chunk)
    engine = partial(Engine, loaded(tmp_path, "mistral", sliding_window=64), "cached")
    ours, theirs = (
        dict(read_spans(one, plan_passes(SPANS, one.limits)))[2].attention
        for one in (engine("edgeprobe"), engine("sdpa"))
    )
    np.testing.assert_allclose(theirs, ours, atol=1e-3)
