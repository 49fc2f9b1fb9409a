"""Plain transformers: forward hooks on the model's body, so no logits."""

from contextlib import ExitStack

import numpy as np
import torch
from transformers import AutoModelForCausalLM


def load(name, dtype):
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()


def means(hidden, reads):
    return torch.stack([hidden[0, start:stop].float().mean(0) for _, start, stop in reads])


@torch.inference_mode()
def read(model, ids, reads):
    """(reads, L+1, d)"""
    layers, blocks = [], model.model.layers

    def keep(hidden):
        layers.append(means(hidden, reads))

    with ExitStack() as hooks:
        hooks.enter_context(blocks[0].register_forward_pre_hook(lambda _, args: keep(args[0])))
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, args, output: keep(output)))
        model.model(torch.tensor([ids], device=model.device), use_cache=False)
    return torch.stack(layers, dim=1)


def read_all(read, model, passes):
    """(sites, L+1, d)"""
    found = {}
    for ids, reads in passes:
        vectors = read(model, ids, reads).cpu().numpy()
        found |= {site: vector for (site, _, _), vector in zip(reads, vectors, strict=True)}
    return np.stack([found[site] for site in sorted(found)])
