"""Capture and patching on torch's meta device, which checks shapes and computes nothing.

    python benchmarks/memory_plan.py

It adds up the tensors alive at once, and counts the copies to the host. Kernels'
own workspace and the allocator's slack are not seen. Any other wait for a value would fail here.
"""

import weakref

import numpy as np
import torch
from architectures import CONFIGS, calls_throughout
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM

from edgeprobe.capturing.plan import plan_passes
from edgeprobe.capturing.spans import read_spans
from edgeprobe.models import attention_tap, engine, kernels
from edgeprobe.models.attention import OUR_ATTENTION
from edgeprobe.models.hooks import Patch


class MemoryTracker(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.bytes = self.peak = self.copies = 0

        def to_host(tensor):
            self.copies += 1
            return torch.zeros(tensor.shape, dtype=tensor.dtype)

        torch.Tensor.cpu = to_host

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [t.untyped_storage() for t in tree_leaves((args, kwargs)) if torch.is_tensor(t)]
        result = func(*args, **kwargs)
        for tensor in (t for t in tree_leaves(result) if torch.is_tensor(t) and t.is_meta):
            storage = tensor.untyped_storage()
            if not any(storage is other for other in given):
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, size):
        self.bytes += size
        self.peak = max(self.peak, self.bytes)


def report(name, length):
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(CONFIGS[name], dtype="bfloat16").eval()
    weights, spans = 2 * model.num_parameters(), calls_throughout(length)
    config = model.config
    with MemoryTracker() as capture:
        capturing = engine.Engine(model, "batched", OUR_ATTENTION)
        plan = plan_passes(spans, capturing.limits)
        for index, read in read_spans(capturing, plan):
            assert read.vectors.shape == (config.num_hidden_layers + 1, config.hidden_size)
            assert read.attention.shape == (index, config.num_hidden_layers * 64, 3)
    del capturing
    with MemoryTracker() as patching:
        tokens, vectors = spans[-1].tokens, np.zeros((1, 1, config.hidden_size), np.float32)
        change = Patch(np.array([length - 1000]), [57], vectors)
        engine.Engine(model, "batched", OUR_ATTENTION).generate(tokens, length + 16, set(), change)
    print(
        f"{name}, {length:,} tokens: weights {weights / 1e9:.1f} GB; peak of a capture "
        f"{(weights + capture.peak) / 1e9:.1f} GB, with {capture.copies} copies to the host in "
        f"{len(plan.passes)} passes; of a patched pass and 16 greedy tokens "
        f"{(weights + patching.peak) / 1e9:.1f} GB, with {patching.copies} copies"
    )


def main():
    for by_device in (engine.CHUNK_TOKENS, attention_tap._SCORES, engine._TOKENS_BETWEEN_LOOKS):
        by_device["meta"] = by_device["cuda"]
    # What a GPU would be found to allow.
    kernels._has_flash = lambda *_: True
    for name in CONFIGS:
        report(name, 32_000)


if __name__ == "__main__":
    main()
