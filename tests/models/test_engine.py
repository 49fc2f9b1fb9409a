"""Cached and patched passes, against plain ones."""

import numpy as np
import pytest
import torch
from support import SMOLLM2, tiny_model
from transformers import AutoModelForCausalLM

from edgeprobe.experiments.interventions.tracing import Tracer, trace_donors
from edgeprobe.models.cache_check import start_engine
from edgeprobe.models.engine import _TOKENS_BETWEEN_LOOKS, CHUNK_TOKENS
from edgeprobe.models.hooks import Patch
from edgeprobe.utils.layers import pool

TOKENS = np.random.default_rng(0).integers(5, 300, 60, dtype=np.int32)
RECURRENT = {"layer_types": ["conv", "full_attention", "conv"]}


@pytest.fixture(scope="module", params=["qwen3", "gemma3_text", "lfm2", SMOLLM2])
def models(request, tmp_path_factory):
    name = request.param
    if name != SMOLLM2:
        changes = {"lfm2": RECURRENT, "gemma3_text": {"sliding_window": 16}}.get(name, {})
        name = tiny_model(tmp_path_factory.mktemp("model"), name, **changes)
    return [
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation=kind)
        for kind in ("sdpa", "eager")
    ]


@pytest.fixture
def engine(models, monkeypatch):
    monkeypatch.setitem(CHUNK_TOKENS, "cpu", 16)
    return start_engine(models[0])


def patch_at(model, positions, layers):
    shape = len(positions), len(layers), model.config.hidden_size
    return Patch(np.array(positions), layers, np.random.default_rng(1).normal(size=shape))


@torch.no_grad()
def plain_logits(model, tokens, patch=None):
    """One uncached pass. Layer k is what enters block k."""

    def put(place):
        def hook(_, args):
            args[0][0, patch.positions] = torch.tensor(patch.vectors[:, place]).float()

        return hook

    blocks = model.model.layers
    hooks = [
        blocks[k].register_forward_pre_hook(put(n))
        for n, k in enumerate(patch.layers if patch else ())
    ]
    logits = model(torch.tensor(tokens[None]).long(), use_cache=False).logits[0]
    for hook in hooks:
        hook.remove()
    return logits


def watch_passes(model):
    """Return a list that gets the number of tokens of each pass."""
    lengths = []
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, args: lengths.append(args[0].shape[1])
    )
    return lengths


def close(a, b):
    return bool((a - b).norm() < 1e-4 * b.norm())


def test_hooked_and_cached_equals_uncached(models, engine):
    patch = patch_at(models[0], [20, 37], [0, 2])
    branch = np.r_[TOKENS[:45], TOKENS[:9]]
    moves = [(TOKENS[:50], None), (TOKENS[:51], None), (TOKENS[:51], patch), (TOKENS[:52], patch)]
    for tokens, given in [*moves, (branch, patch), (branch, None), (TOKENS[::-1].copy(), None)]:
        expected = plain_logits(models[1], tokens, given)[-1:]
        assert close(engine.run(tokens, patch=given).logits, expected)
    assert close(
        engine.run(TOKENS, logits=30, patch=patch).logits,
        plain_logits(models[1], TOKENS, patch)[-30:],
    )
    assert not close(
        plain_logits(models[1], TOKENS, patch)[-1], plain_logits(models[1], TOKENS)[-1]
    )


def test_a_patch_changes_nothing_before_its_position_or_below_its_layer(models, engine):
    clean = engine.run(TOKENS, read=range(60)).residuals
    patched = engine.run(TOKENS, read=range(60), patch=patch_at(models[0], [20], [1])).residuals
    changed = (clean != patched).any(-1)
    assert not changed[:20].any()
    assert np.flatnonzero(changed[:, :2].any(1)).tolist() == [20]
    assert changed[21, 2:].all()


def test_a_self_patch_is_exactly_zero_and_the_last_layer_reaches_no_later_token(engine):
    tracer = Tracer(engine, set(range(0, 50_000, 3)), TOKENS, 52, 40, TOKENS[:5])
    last, other = len(tracer.source) - 1, tracer.source[::-1] * 30
    for layer, vectors in [(0, tracer.source), (2, tracer.source), (last, other)]:
        trace = tracer.patched(layer, vectors)
        assert np.array_equal(trace.target, tracer.clean.target)
        assert (trace.donor_nll, trace.call.tolist()) == (
            tracer.clean.donor_nll,
            tracer.clean.call.tolist(),
        )
    assert tracer.patched(1, other).donor_nll != tracer.clean.donor_nll


def test_no_hook_outlives_an_error(models, engine):
    def hooks():
        return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in models[0].modules())

    engine.run(TOKENS[:30])
    before = hooks()
    with pytest.raises(RuntimeError):
        engine.run(TOKENS, patch=Patch(np.array([40]), [2], np.zeros((1, 1, 3))))
    assert hooks() == before
    assert close(engine.run(TOKENS).logits, plain_logits(models[1], TOKENS)[-1:])


def test_only_new_tokens_are_run(tiny_qwen):
    engine = start_engine(AutoModelForCausalLM.from_pretrained(tiny_qwen))
    passes = watch_passes(engine.model)
    for length in (40, 41, 60):
        engine.run(TOKENS[:length])
    assert passes == [40, 1, 19]


def test_a_model_that_fails_the_cache_check_always_gets_its_whole_context(tmp_path):
    unused = dict.fromkeys(("num_attention_heads", "num_key_value_heads", "head_dim"), ...)
    model = AutoModelForCausalLM.from_pretrained(tiny_model(tmp_path, "rwkv", **unused))
    engine, expected = start_engine(model), TOKENS[:20]
    for _ in range(3):
        with torch.no_grad():
            logits = model(torch.tensor(expected[None]).long(), use_cache=False).logits
        expected = np.r_[expected, int(logits[0, -1].argmax())]
    passes = watch_passes(model)
    assert engine.generate(TOKENS[:20], 23, set()).tolist() == expected.tolist()
    assert (engine.mode, passes) == ("fresh", [20, 21, 22])


def test_an_opened_conversation_is_exactly_as_if_it_came_first(engine, models):
    other, fresh = np.r_[TOKENS[:37], TOKENS[:11]], start_engine(models[0])
    for opened, tokens in ((engine, other), (engine, TOKENS), (fresh, TOKENS)):
        opened.open(tokens)
        opened.run(tokens)
    longer = np.r_[TOKENS, TOKENS[:1]]
    assert torch.equal(engine.run(longer).logits, fresh.run(longer).logits)


@pytest.mark.parametrize("between", [1, 5])
def test_greedy_writing_equals_uncached_steps(models, engine, monkeypatch, between):
    monkeypatch.setitem(_TOKENS_BETWEEN_LOOKS, "cpu", between)
    patch, expected = patch_at(models[0], [20], [1]), TOKENS[:30]
    for _ in range(12):
        expected = np.r_[expected, int(plain_logits(models[1], expected, patch)[-1].argmax())]
    assert engine.generate(TOKENS[:30], 42, set(), patch).tolist() == expected.tolist()
    stop = int(expected[37])
    end = expected.tolist().index(stop, 30) + 1
    assert engine.generate(TOKENS[:30], 42, {stop}, patch).tolist() == expected[:end].tolist()


def test_a_patch_skips_the_blocks_below_it_and_changes_nothing(tiny_qwen):
    model = AutoModelForCausalLM.from_pretrained(tiny_qwen)
    tokens, ran = np.random.default_rng(0).integers(500, size=1300, dtype=np.int32), []
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, out: ran.append(out.shape[1]))

    def traced(skipping):
        tracer = Tracer(start_engine(model), set(), tokens, 1290, 100, tokens[:5], skipping)
        ran.clear()
        return trace_donors(tracer, [1, 2], [tracer.source[:, ::-1].copy()], 2, pool), sum(ran)

    (fast, few), (slow, many) = traced([1, 2]), traced([])
    assert few < many / 10
    assert fast["self_patch"] == 0 < np.abs(fast["targets"][1] - fast["targets"][0]).max()
    assert all(np.array_equal(fast[key], slow[key]) for key in slow)
