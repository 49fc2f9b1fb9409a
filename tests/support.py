"""Small logs, tiny models and synthetic runs for the tests."""

import json
import os
import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from edgeprobe.agents.shop import shop_corpus
from edgeprobe.experiments.analysis import open_study
from edgeprobe.graphs.pairs import PairData
from edgeprobe.logs.trajectory import Call, Message, Trajectory, to_json_lines
from edgeprobe.settings import Settings
from edgeprobe.store.folder import RunFolder
from edgeprobe.store.layout import ATTENTION, EDGE_SITES, LAYOUTS, POOLED_SPANS, SITES, TRAJECTORIES
from edgeprobe.store.manifest import Manifest
from edgeprobe.store.writer import add_shard
from edgeprobe.utils.files import sha256, write_atomically

DATA = Path(os.environ.get("EDGEPROBE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
QUICK = {"permutations": 19, "resamples": 200}
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_CONTROL_TOKEN = re.compile(r"<[|\uff5c][^<>\s]+?[|\uff5c]>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]")
_MARKERS = [
    "<tool_call>",
    "</tool_call>",
    "<tool_response>",
    "</tool_response>",
    "<think>",
    "</think>",
]


def real_data(name):
    if not (DATA / name).exists():
        pytest.skip(f"set EDGEPROBE_TEST_DATA to a folder that holds {name}")
    return DATA / name


def ask(*calls, **fields):
    """An OpenAI assistant message. Each call is (id, name, arguments)."""
    entries = [{"id": i, "function": {"name": name, "arguments": a}} for i, name, a in calls]
    return {"role": "assistant", "content": None, "tool_calls": entries, **fields}


def answer(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chain(*steps, **fields):
    """A trajectory of one call a turn. Each step is (tool, arguments, output)."""
    messages = [Message(role="user", content=f"Help with {fields.get('id', 'this')}.")]
    for number, (name, arguments, output) in enumerate(steps):
        messages.append(Message(role="assistant", calls=[Call(name=name, arguments=arguments)]))
        messages.append(Message(role="tool", content=output, answers=number))
    return Trajectory(messages=messages, **{"id": "t", **fields})


def save(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


@cache
def template_text(name):
    """A real chat template: one of trl's files, or that of a model on the hub."""
    if "/" in name:
        from transformers.utils.hub import cached_file

        return Path(cached_file(name, "chat_template.jinja")).read_text("utf-8")
    return distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text("utf-8")


def tiny_tokenizer(template_name):
    """Byte-level, and it adds a BOS token of its own, as Llama's does."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    bos, source = "<|begin_of_text|>", template_name and template_text(template_name)
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        special_tokens=sorted({bos, "</s>", *_CONTROL_TOKEN.findall(source or "")}),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([to_json_lines(shop_corpus(3)).decode()], trainer)
    core.add_tokens(_MARKERS)
    core.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, core.token_to_id(bos))]
    )
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token=bos, eos_token="</s>")
    tokenizer.chat_template = source
    return tokenizer


def tiny_model(folder, family="qwen3", template_name="qwen3", seed=0, **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = tiny_tokenizer(template_name)
    sizes = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 4096,
        # Large enough that attention is far from uniform, so that a wrong context shows.
        "initializer_range": 0.2,
    }
    sizes |= {"pad_token_id": None, "bos_token_id": None, "eos_token_id": None} | changes
    if vision := sizes.pop("vision_config", None):
        sizes = {"text_config": sizes, "vision_config": vision}
    torch.manual_seed(seed)
    config = AutoConfig.for_model(family, **{k: v for k, v in sizes.items() if v is not ...})
    model = AutoModelForCausalLM.from_config(config)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def write_run(folder, trajectories, residuals, model="synthetic", attention=None, ends=None):
    """A run folder with given vectors: (calls, L+1, d), or one such array for each site.

    `attention(trajectory, i, j)` gives a pair's attention statistics, for four heads. With it,
    `ends` may give the outputs' vectors, (calls, L+1, d), and the arguments', (calls, k, L+1, d).
    """
    sites = np.broadcast_to(residuals, (3, *np.shape(residuals)[-3:])).astype(np.float32)
    _, calls, layers, width = sites.shape
    data = to_json_lines(trajectories)
    manifest = Manifest(
        software={},
        model={
            "name": model,
            "revision": model,
            "dtype": "float32",
            "blocks": layers - 1,
            "width": width,
            "context_length": None,
        },
        template={"sha256": "", "call_format": "native", "adaptations": []},
        inputs=[],
        trajectories_sha256=sha256(data),
        tokens_sha256="",
        calls=calls,
        left_out=[],
        notes={},
    )
    rows = {k: dict(zip(SITES, sites[:, k, None], strict=True)) for k in range(calls)}
    if attention:
        manifest = manifest.model_copy(update={"layouts_sha256": "given", "heads": (2, 2)})
        places = [(t, j) for t in trajectories for j in range(len(t.steps()))]
        for k, (trajectory, j) in enumerate(places):
            features = np.reshape([attention(trajectory, i, j) for i in range(j)], (j, 4, 3))
            rows[k] |= dict.fromkeys(POOLED_SPANS, sites[0, k].mean(0)[None])
            rows[k][ATTENTION] = features.astype(np.float32)
    if ends:
        counts = [count for _, j in places for count in (ends[1].shape[1], j)]
        ranges = np.ones((sum(counts), 2), int)
        layouts = safetensors.numpy.save({"ranges": ranges, "counts": np.array(counts)})
        write_atomically(folder / LAYOUTS, layouts)
        changes = {"layouts_sha256": sha256(layouts), "has_edge_sites": True}
        manifest = manifest.model_copy(update=changes)
        for k, (output, arguments) in enumerate(zip(*map(np.float32, ends), strict=True)):
            rows[k] |= dict(zip(EDGE_SITES, (output[None], arguments), strict=True))
    add_shard(folder, manifest, rows)
    (folder / TRAJECTORIES).write_bytes(data)
    return folder


def study_of(folder, trajectories, residuals, **options):
    write_run(folder, trajectories, residuals)
    return open_study(RunFolder(folder), Settings(**QUICK | options), "cpu")


def giver_taker_corpus(tasks=40, seed=0, calls=(4, 5, 6), tool="step"):
    """Every giver feeds every later taker, so a sum of two per-call scores reads the graph.

    Roles are random, so neither position nor the one tool name tells them. Edges are provided.
    Gives the trajectories and, for each call, whether it gives and whether it takes.
    """
    rng = np.random.default_rng(seed)
    trajectories, roles = [], []
    for task in range(tasks):
        role = rng.random((rng.choice(calls), 2)) < 0.55
        edges = [
            {"source": i, "target": j}
            for i, j in zip(*np.triu_indices(len(role), 1), strict=True)
            if role[i, 0] and role[j, 1]
        ]
        steps = [(tool, {"n": 1}, "ok")] * len(role)
        name = f"{seed}-{task}"
        trajectories.append(chain(*steps, id=name, task_id=name, edges=edges))
        roles.append(role)
    return trajectories, np.concatenate(roles).astype(float)


def noise(calls, layers=5, width=12, seed=1):
    return np.random.default_rng(seed).normal(size=(calls, layers, width))


def planted(roles, layers=slice(None), seed=1, strength=6):
    residuals = noise(len(roles), seed=seed)
    residuals[:, layers, :2] += strength * roles[:, None]
    return residuals


def pointing(head=2, strength=6, kinds=None, seed=0):
    """Noise, but for one head that looks at the sources of edges of these kinds."""
    rng = np.random.default_rng(seed)

    def attention(trajectory, i, j):
        found = rng.normal(size=(4, 3))
        edges = [e for e in trajectory.edges if kinds is None or e.kind in kinds]
        found[head] += strength * any((e.source, e.target) == (i, j) for e in edges)
        return found

    return attention


HOSTILE = "=1+1 $\\bad{$ \x1b[31m[bold]_&%#~^ </script><img src=x onerror=alert(1)> {{7*7}}"


def pair_table(trajectories, graphs=None):
    graphs = graphs or [t.edges for t in trajectories]
    return PairData(
        trajectories, graphs, np.arange(sum(len(t.steps()) for t in trajectories))
    ).table


def convergence_of(solver, monkeypatch):
    """Return a list that gains, for each call of the solver's `solve`, whether it converged."""
    converged, solve = [], solver.solve

    def spy(*arguments):
        solution = solve(*arguments)
        converged.append(solution is not None)
        return solution

    monkeypatch.setattr(solver, "solve", spy)
    return converged
