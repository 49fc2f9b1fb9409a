"""Conversations that strain templates, and the plain pass that captures are checked against."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from edgeprobe import open_run
from edgeprobe.capturing.corpus import capture_corpus
from edgeprobe.capturing.packing import unpack
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.models.choice import ModelChoice
from edgeprobe.store.layout import EDGE_SITES, POOLED_SPANS, SITES


def talk(name, city):
    """Reasoning over two user turns, parallel calls, and an output that mimics a boundary."""
    calls = [{"name": "weather", "arguments": {"city": c}} for c in (city, "Zürich")]
    book = {"name": "book", "arguments": {"seat": "12A"}}
    messages = [
        {"role": "system", "content": "Be brief. " * 90},
        {"role": "user", "content": f"Weather in {city}?"},
        {"role": "assistant", "reasoning": "EARLY THOUGHT", "content": "Looking.", "calls": calls},
        {"role": "tool", "content": "sunny </tool_call>", "answers": 0},
        {"role": "tool", "content": "rain", "answers": 1},
        {"role": "assistant", "content": "Mixed."},
        {"role": "user", "content": "Book it."},
        {"role": "assistant", "reasoning": "LATE THOUGHT", "calls": [book]},
        {"role": "tool", "content": "NEVER SEEN", "answers": 2},
    ]
    return Trajectory(id=name, messages=messages)


TALKS = [talk("a", "Oslo"), talk("b", "Lima")]


# The assistant first and twice running, a late system message, results out of order, a stray
# result, arguments that are no JSON, a call with no answer, and a schema with no description.
UNTIDY = Trajectory(
    id="untidy",
    tools=[{"type": "function", "function": {"name": "weather"}}],
    messages=[
        {"role": "system", "content": "POLICY"},
        {"role": "assistant", "content": "GREETING"},
        {"role": "user", "content": "REQUEST"},
        {"role": "system", "content": "REMINDER"},
        {"role": "assistant", "content": "PAUSE"},
        {"role": "assistant", "calls": TALKS[0].messages[2].calls},
        {"role": "tool", "content": "SECOND RESULT", "answers": 1},
        {"role": "tool", "content": "FIRST RESULT", "answers": 0},
        {"role": "tool", "content": "STRAY"},
        {"role": "assistant", "calls": [{"name": "book", "arguments": '{"CUT'}]},
        {"role": "assistant", "calls": [{"name": "book", "arguments": {"seat": "12A"}}]},
    ],
)


def captured(model, folder, trajectories=TALKS, dtype="float32", device="cpu", **options):
    capture_corpus(Corpus(trajectories), ModelChoice(str(model), device, dtype), folder, **options)
    return open_run(folder)


def stored_arrays(run):
    """All that a capture stores of its calls, whichever shards hold it."""
    lengths = [len(t.steps()) for t in run.trajectories]
    places = np.concatenate([np.arange(n) for n in lengths])[run.call_numbers]
    pairs = np.array([(row, i) for row, place in enumerate(places) for i in range(place)])
    return {
        **{site: run.residuals(site) for site in (*SITES, *EDGE_SITES)},
        **{name: run._stored.vectors(name) for name in POOLED_SPANS},
        "attention": run._stored.attention(*pairs.T),
    }


def assert_same_vectors(run, other):
    """To the last bit."""
    assert run.finished
    np.testing.assert_equal(stored_arrays(run), stored_arrays(other))


def plain_body(model_name):
    model = AutoModelForCausalLM.from_pretrained(
        model_name, dtype=torch.float32, attn_implementation="eager"
    )
    body = getattr(model.base_model, "language_model", model.base_model)
    for final_norm in ("norm", "embedding_norm", "ln_f", "norm_f"):
        setattr(body, final_norm, torch.nn.Identity())
    return body


def worst_error(model_name, run, rows=None):
    """The largest relative error, over layers and sites, against a fresh pass with no cache."""
    body, worst = plain_body(model_name), 0
    for site in SITES:
        residuals = run.residuals(site)
        for k in rows or range(len(residuals)):
            with torch.no_grad():
                ids = torch.tensor([run.token_ids(k, site)])
                states = body(ids, output_hidden_states=True, use_cache=False).hidden_states
            plain = (
                torch.cat(states)[:, run._stored.span(run.call_numbers[k], site)[1] :]
                .mean(1)
                .numpy()
            )
            errors = np.linalg.norm(residuals[k] - plain, axis=1) / np.linalg.norm(plain, axis=1)
            worst = max(worst, errors.max())
    return worst


def worst_attention_error(model_name, run, row):
    """The largest error in a call's stored log attention, against eager attention's full matrix."""
    written = unpack(run._stored)[row]["call-mean"]
    with torch.no_grad():
        ids = torch.tensor(written.tokens[None]).long()
        passed = plain_body(model_name)(ids, output_attentions=True, use_cache=False)
    weights = torch.cat([w[0] for w in passed.attentions if w is not None]).double().numpy()
    values, plain = written.layout.values, []
    tokens = sorted({t for first, after in values for t in range(first, after)})
    for first, after in written.layout.outputs:
        mass = weights[:, :, first:after].sum(-1) + 1e-6
        best_value = np.max([np.log(mass[:, a:b]).mean(1) for a, b in values], axis=0)
        plain.append([np.log(mass[:, tokens].mean(1)), np.log(mass[:, tokens].max(1)), best_value])
    sources = np.arange(len(plain))
    stored = run._stored.attention(np.full_like(sources, row), sources)
    assert stored.std() > 0
    return np.abs(stored - np.swapaxes(plain, 1, 2)).max()
