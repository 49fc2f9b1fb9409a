"""The one-pass knock-out and the cached deletion, against plain passes."""

import numpy as np
import pytest
import torch
from support import tiny_model
from support_families import FAMILIES
from transformers import AutoModelForCausalLM

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.attribution.ablation import NOTHING, deleted, knocked_out
from edgeprobe.attribution.line_vectors import line_tokens, line_vectors
from edgeprobe.attribution.reader import Reader
from edgeprobe.attribution.shown import passage_ranges, source_ranges
from edgeprobe.graphs.history import replay
from edgeprobe.models.choice import ModelChoice

TRAJECTORY = next(t for t in shop_corpus(9) if len(t.steps()) > 3).model_copy(update={"tools": ()})


@torch.no_grad()
def plain(model, tokens, start, hidden=(0, 0)):
    """One uncached pass in which the call's tokens cannot attend to a range."""

    def hide(_, args, kwargs):
        mask = kwargs["attention_mask"].clone()
        mask[..., start - 1 :, slice(*hidden)] = torch.finfo(mask.dtype).min
        return args, kwargs | {"attention_mask": mask}

    attention = [m for name, m in model.named_modules() if name.endswith((".self_attn", ".attn"))]
    hooks = [m.register_forward_pre_hook(hide, with_kwargs=True) for m in attention if any(hidden)]
    ids = torch.tensor(tokens).long()
    scores = model(ids[None, :-1], use_cache=False).logits[0, start - 1 :].log_softmax(-1)
    for hook in hooks:
        hook.remove()
    return scores[range(len(scores)), ids[start:]].numpy()


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_agrees_with_plain_passes(name, tmp_path):
    family, template, changes, mode = FAMILIES[name]
    folder = tiny_model(tmp_path, family, template, **changes)
    reader = Reader.of(ModelChoice(folder, "cpu", "float32"))
    history, call = next((h, call) for h, call in replay(TRAJECTORY) if call.number == 2)
    context, engine = reader.whole_context(history, call.call), reader.engine
    model = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    sources = source_ranges(history, context)
    assert {text.message for text in sources} >= {text.message for text in history.outputs.values()}
    for place, (first, after) in passage_ranges(history, context).items():
        written = reader.checkpoint.tokenizer.decode(context.tokens[first:after])
        assert place.text in written.replace('\\"', '"')
    tokens, start = context.tokens, context.start
    # The last lies within any sliding window.
    ranges = [*sources.values(), (start - 9, start - 3)]
    ablations = [NOTHING, *(np.array([ends]) for ends in ranges)]

    assert engine.limits.shares == (mode != "appended")
    if engine.limits.shares:
        found = knocked_out(engine, tokens, start, ablations)
        expected = [plain(model, tokens, start, ends) for ends in [(0, 0), *ranges]]
        np.testing.assert_allclose(found, expected, atol=1e-4)
        assert np.abs(found[-1] - found[0]).max() > 0.01
    cut = [(np.delete(tokens, slice(a, b)), start - (b - a)) for a, b in [(0, 0), *ranges]]
    expected = [plain(model, *given) for given in cut]
    np.testing.assert_allclose(deleted(engine, tokens, start, ablations), expected, atol=2e-4)

    requests = ["Find it.", "Find me the order.", "No"]
    [opening] = line_tokens(reader, ["\n"])
    for ids, means in zip(
        line_tokens(reader, requests), line_vectors(reader, requests, 1), strict=True
    ):
        states = model(torch.tensor([[*opening, *ids]]), output_hidden_states=True).hidden_states
        expected = [layer[0, len(opening) :].mean(0).detach() for layer in states[:2]]
        np.testing.assert_allclose(means, expected, atol=1e-4, rtol=1e-4)
