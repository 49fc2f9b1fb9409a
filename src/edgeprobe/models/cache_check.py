"""Finding the fastest way to run a model that agrees with a plain, uncached pass."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from edgeprobe.models.architecture import may_batch_branches, may_share_prefixes, text_model
from edgeprobe.models.attention import OUR_ATTENTION, UnusualAttention, prepared
from edgeprobe.models.engine import Engine, Mode
from edgeprobe.models.tokens import Pass, Segment, Tokens


def start_engine(model: PreTrainedModel, *, owned: bool = False) -> Engine:
    """Return an engine in the fastest mode that passes the check.

    A model that is `owned` keeps our attention. Any other gets its own back after each pass.
    """
    is_unusual = _has_unusual_attention(model)
    engine = next(_agreeing(model, is_unusual), None) or Engine(model, "fresh")
    keeps_apart = is_unusual or (engine.mode == "fresh" and _reads_ahead(engine))
    engine.limits = replace(engine.limits, keeps_apart=keeps_apart)
    engine.forget()
    if not owned:
        engine.watch_for_changes()
    elif engine.attention:
        text_model(model).set_attn_implementation(engine.attention)
    return engine


def _has_unusual_attention(model: PreTrainedModel) -> bool:
    """Look at what the model hands its attention function, which shows it at any length."""
    is_eager = model.config.get_text_config()._attn_implementation == "eager"
    if is_eager and not text_model(model).is_backend_compatible():
        return False
    # Any other failure is met again when the modes are compared.
    with suppress(Exception):
        try:
            Engine(model, "fresh", OUR_ATTENTION).forward([Segment(_trial_tokens(model)[:24], 0)])
        except UnusualAttention:
            return True
    return False


def _reads_ahead(engine: Engine) -> bool:
    """Say whether later tokens change an earlier one's residuals, as in an encoder."""
    tokens = _trial_tokens(engine.model)
    one, other = (
        engine.forward([Segment(np.r_[tokens[:12], ending], 0, ((0, 11, 12),))]).residuals
        for ending in (tokens[12:24], tokens[24:36])
    )
    return bool((np.linalg.norm(one - other, axis=2) > 1e-4 * np.linalg.norm(one, axis=2)).any())


def _trial_tokens(model: PreTrainedModel) -> Tokens:
    size = model.config.get_text_config().vocab_size
    return np.random.default_rng(0).integers(size, size=64, dtype=np.int32)


def _agreeing(model: PreTrainedModel, is_unusual: bool) -> Iterator[Engine]:
    config: Any = model.config.get_text_config()
    tokens = _trial_tokens(model)
    whole = Segment(tokens[:24], 0, tuple((0, k, k + 1) for k in range(16, 24)))
    trunk, branch = whole.part(0, 12), whole.part(16, 24)
    decoy = Segment(np.r_[tokens[:16], tokens[24:]], 12)
    fresh = Engine(model, "fresh").forward([whole]).residuals
    tolerance = 1e-4 if model.dtype == torch.float32 else 0.1

    def checked(mode: Mode, attention: str | None, *passes: Pass) -> Iterator[Engine]:
        engine, logits = Engine(model, mode, attention), int(mode == "appended")
        try:
            residuals = [engine.forward(one, logits=logits).residuals for one in passes][-1]
        except torch.OutOfMemoryError:
            raise
        except Exception:  # A model that cannot be run so may fail in any way.
            return
        errors, sizes = (
            np.linalg.norm(a, axis=(0, 2))
            for a in (residuals - fresh[-len(residuals) :], fresh[-len(residuals) :])
        )
        if (errors <= tolerance * sizes).all():
            yield engine

    # Eager attention may have sinks or caps that no other has, and shows its weights anyway.
    can_switch = config._attn_implementation != "eager"
    with prepared(model, OUR_ATTENTION if can_switch else None):
        can_switch = config._attn_implementation == OUR_ATTENTION
    may_share = may_share_prefixes(model.config) and not is_unusual
    branching = [trunk], [decoy], [branch]
    if may_share and can_switch:
        takes_positions = "position_ids" in inspect.signature(model.forward).parameters
        if takes_positions and may_batch_branches(model.config):
            yield from checked("batched", OUR_ATTENTION, [trunk], [decoy, branch])
        yield from checked("cached", OUR_ATTENTION, *branching)
    stock = "sdpa" if can_switch else None
    if may_share:
        yield from checked("cached", stock, *branching)
    yield from checked(
        "appended", stock, *([whole.part(*ends)] for ends in pairwise((0, 22, 23, 24)))
    )
    yield from checked("fresh", stock, [whole])
