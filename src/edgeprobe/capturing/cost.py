"""The tokens, memory and disk that a capture needs, from the configuration alone."""

from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from edgeprobe.capturing.sites import CallSpans, flatten
from edgeprobe.capturing.tree import plan_branches
from edgeprobe.models.architecture import find_blocks, may_share_prefixes
from edgeprobe.models.quantization import unquantised, weight_bits
from edgeprobe.store.layout import ATTENTION_STATS, SITES
from edgeprobe.store.manifest import ModelInfo


@dataclass(frozen=True)
class Cost:
    # With one pass for each context that is no prefix of another, and with the prefix tree.
    tokens_unshared: int
    tokens_shared: int
    may_share: bool
    longest_context: int
    weight_bytes: int
    # Without quantisation, as the random-init control needs them.
    plain_weight_bytes: int
    cache_bytes: int
    # One vector a call, and the attention: what an analysis holds in memory, a few times over.
    feature_bytes: int
    disk_bytes: int


def empty_model(config: PreTrainedConfig) -> PreTrainedModel:
    """Return the architecture with shapes for weights, which takes no memory."""
    with torch.device("meta"):
        model: PreTrainedModel = AutoModelForCausalLM.from_config(
            unquantised(config), trust_remote_code=False
        )
    return model


def estimate_cost(config: PreTrainedConfig, model: ModelInfo, calls: CallSpans) -> Cost:
    branches, _ = plan_branches(flatten(calls))
    lengths = [len(branch.tokens) for branch in branches]
    empty = empty_model(config)
    text, value_bytes = config.get_text_config(), getattr(torch, model.dtype).itemsize
    plain_bytes = empty.num_parameters() * value_bytes
    # Quantisation leaves the embeddings and the norms as they are.
    matrices = sum(w.numel() for b in find_blocks(empty) for w in b.parameters() if w.ndim > 1)
    saved = matrices * (8 * value_bytes - bits) // 8 if (bits := weight_bits(config)) else 0
    heads = getattr(text, "num_attention_heads", None) or 1
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    key_width = key_heads * (getattr(text, "head_dim", None) or model.width // heads)
    layouts = [span.layout for span in flatten(calls) if span.layout]
    pairs = sum(len(layout.outputs) for layout in layouts)
    # Besides its sites, a call has a vector for its output and one for each argument value.
    vectors = len(calls) * (len(SITES) + 1) + sum(len(layout.values) for layout in layouts)
    site_values = vectors * (model.blocks + 1) * model.width
    relational_values = (
        pairs * model.blocks * heads * len(ATTENTION_STATS) + 2 * len(calls) * model.width
    )
    return Cost(
        tokens_unshared=sum(lengths),
        tokens_shared=sum(lengths) - sum(branch.shared for branch in branches),
        may_share=may_share_prefixes(config),
        longest_context=max(lengths, default=0),
        weight_bytes=plain_bytes - saved,
        plain_weight_bytes=plain_bytes,
        cache_bytes=2 * model.blocks * key_width * max(lengths, default=0) * value_bytes,
        feature_bytes=4 * relational_values,
        disk_bytes=4 * (site_values + sum(lengths) + relational_values),
    )
