"""Capture, `explain`, patching and the solver on a GPU, beside plain transformers with hooks.

    python benchmarks/gpu.py [--small]

The model has Qwen3-32B's architecture and random weights, and keeps within 80 GB. Nothing is
downloaded. `--small` takes a tiny model, on a CPU if there is no GPU, to check this script itself.
"""

import argparse
import sys
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from architectures import CONFIGS, calls_throughout
from solver import problem
from transformers import Qwen3Config
from workload import relative_error

from edgeprobe import cross_validate
from edgeprobe.attribution.ablation import NOTHING, knocked_out
from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.spans import read_spans
from edgeprobe.capturing.untrained import RandomWeights
from edgeprobe.experiments.interventions.tracing import Tracer
from edgeprobe.models.attention import prepared
from edgeprobe.models.tokens import Span

SMALL = Qwen3Config(
    hidden_size=32, intermediate_size=32, num_hidden_layers=4, vocab_size=100_000,
    num_attention_heads=2, num_key_value_heads=1, head_dim=16,
)  # fmt: skip
CALL_TOKENS = 40


def timed(work):
    """Return its result, which is on the host and so finished, and the seconds that it took."""
    started = time.perf_counter()
    return work(), time.perf_counter() - started


@torch.inference_mode()
def plain(engine, tokens, hooks=(), **options):
    """Run transformers' own attention, with these (block, hook) pairs."""
    with ExitStack() as undo, prepared(engine.model, "sdpa"):
        for block, hook in hooks:
            undo.enter_context(engine.blocks[block].register_forward_hook(hook))
        ids = torch.tensor(tokens, device=engine.model.device)[None].long()
        return engine.model(ids, **{"use_cache": False, "logits_to_keep": 1} | options)


def last_block_at(engine, tokens, positions, hooks=()):
    found = []
    keep = (-1, lambda _, __, hidden: found.append(hidden[0, positions].float().cpu().numpy()))
    plain(engine, tokens, [*hooks, keep])
    return found[0]


def capture(engine, tokens):
    """Four conversations that share their first half, with a call every 500 tokens."""
    half = len(tokens) // 2
    contexts = [np.r_[tokens[:half], np.roll(tokens[half:], k)] for k in range(4)]
    ends = np.arange(half + 500, len(tokens) + 1, 500)
    spans = [Span(context[:end], end - 1) for context in contexts for end in ends]

    def ours():
        found = dict(read_spans(engine, plan_passes(spans, engine.limits)))
        return np.array([found[k].vectors[-1] for k in range(len(spans))])

    return ours, lambda: np.vstack([last_block_at(engine, c, ends - 1) for c in contexts])


def explain(engine, tokens):
    """One call, as it is and with each of eight ranges hidden from it."""
    start, size = len(tokens) - CALL_TOKENS, len(tokens) // 10
    ablations = [NOTHING, *(np.array([[k * size, (k + 1) * size]]) for k in range(1, 9))]

    def masked(ranges):
        mask = torch.ones(len(tokens) - 1, len(tokens) - 1, dtype=torch.bool).tril()
        for first, after in ranges:
            mask[start - 1 :, first:after] = False
        mask = mask[None, None].to(engine.model.device)
        logits = plain(engine, tokens[:-1], attention_mask=mask, logits_to_keep=CALL_TOKENS).logits
        return logits[0].float().log_softmax(-1)[range(CALL_TOKENS), tokens[start:].tolist()].cpu()

    return lambda: knocked_out(engine, tokens, start, ablations), lambda: np.array(
        [*map(masked, ablations)]
    )


def patching(engine, tokens):
    """Three layers, patched 1,000 tokens before a call. Ours also writes the call, four times."""
    place, count = len(tokens) - 1000, len(engine.blocks)
    layers = [count * 7 // 8, count * 5 // 8, count // 4]
    vectors = np.ones((count + 1, engine.model.config.hidden_size), np.float32)

    def ours():
        tracer = Tracer(engine, set(), tokens, len(tokens) - CALL_TOKENS, place, tokens[:9], layers)
        return np.array([tracer.patched(layer, vectors).target[-1] for layer in layers])

    def replace(_, __, hidden):
        hidden[0, place] = 1

    return ours, lambda: np.array(
        [last_block_at(engine, tokens, -1, [(k - 1, replace)]) for k in layers]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true")
    small, has_gpu = parser.parse_args().small, torch.cuda.is_available()
    if not (small or has_gpu):
        sys.exit("torch sees no CUDA device.")
    device, errors = "cuda" if has_gpu else "cpu", []
    print(f"{torch.cuda.get_device_name() if has_gpu else 'A CPU'}, torch {torch.__version__}")
    table = problem(3 if small else 501, np.random.default_rng(0))
    solve = partial(cross_validate, *table, folds=2 if small else None)
    (ours, seconds), (expected, on_cpu) = (timed(partial(solve, device=d)) for d in (device, "cpu"))
    gap = np.abs(ours - expected).max()
    print(f"solver: {seconds:.1f} s, on the CPU {on_cpu:.1f} s, off by {gap:.4f}")
    config, dtype = (SMALL, "float32") if small else (CONFIGS["Qwen3-32B"], "bfloat16")
    engine, _ = RandomWeights(config, 0, dtype, device).load()
    tokens = calls_throughout(1500 if small else 8000)[-1].tokens
    last_block_at(engine, tokens[:500], -1)
    for job in (capture, explain, patching):
        engine.forget()
        (ours, seconds), (expected, hooked) = map(timed, job(engine, tokens))
        errors.append(relative_error(ours, expected))
        print(
            f"{job.__name__}: {seconds:.1f} s, with hooks {hooked:.1f} s, off by {errors[-1]:.4f}"
        )
    if has_gpu:
        print(f"peak memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")
    if max(errors) > (1e-4 if small else 0.2):
        sys.exit("The results differ by more than rounding.")


if __name__ == "__main__":
    main()
