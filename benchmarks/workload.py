"""What the capture benchmarks share: the peers' input, and counts of arithmetic."""

import time

import numpy as np
import torch

from edgeprobe.capturing.packing import unpack
from edgeprobe.capturing.sites import flatten
from edgeprobe.capturing.tree import plan_branches


def peer_passes(run):
    """A pass for each context that is no prefix of another.

    A pass is its token ids, which end at the last wanted one, and its (site, start, stop).
    """
    branches, _ = plan_branches(flatten(unpack(run._stored)), share=False)
    return [(branch.tokens.tolist(), branch.reads) for branch in branches]


def operations(model, pieces):
    """In the blocks' linear maps and causal attention, for ranges of positions."""
    config = model.config
    weights = sum(w.numel() for w in model.model.layers.parameters() if w.ndim == 2)
    heads = config.num_attention_heads
    width = heads * (getattr(config, "head_dim", None) or config.hidden_size // heads)
    each_key = 4 * width * config.num_hidden_layers
    return sum((b - a) * (2 * weights + each_key * (a + b + 1) / 2) for a, b in pieces)


def matrix_rate(device, dtype, size):
    """Operations a second in the fastest of 20 large products."""
    a, b = torch.randn(2, size, size, device=device).to(dtype)
    times = []
    for _ in range(20):
        started = time.perf_counter()
        float((a @ b.T)[0, 0])
        times.append(time.perf_counter() - started)
    return 2 * size**3 / min(times)


def relative_error(found, expected):
    """The mean over sites and layers."""
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).mean()
