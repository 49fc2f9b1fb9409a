"""TransformerLens: hooks on the bridge's residual stream, with no logits."""

import torch
from transformer_lens.model_bridge import TransformerBridge

from peers.hooked import means


def load(name, dtype):
    return TransformerBridge.boot_transformers(name, device="cpu", dtype=getattr(torch, dtype))


@torch.no_grad()
def read(model, ids, reads):
    layers, blocks = [], model.cfg.n_layers
    names = ["blocks.0.hook_in", *(f"blocks.{k}.hook_out" for k in range(blocks))]

    def keep(hidden, hook):
        layers.append(means(hidden, reads))

    hooks = [(name, keep) for name in names]
    model.run_with_hooks(torch.tensor([ids]), fwd_hooks=hooks, stop_at_layer=blocks)
    return torch.stack(layers, dim=1)
