"""Finding the fastest way to run a model that agrees with a plain, uncached pass."""

import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel

from edgeprobe.models.architecture import may_batch_branches, may_share_prefixes, text_model
from edgeprobe.models.attention import OBSERVED_ATTENTION, OUR_ATTENTION, prepared
from edgeprobe.models.engine import Engine, Mode
from edgeprobe.models.tokens import Pass, Segment


def start_engine(model: PreTrainedModel, *, owned: bool = False) -> Engine:
    """Return an engine in the fastest mode that passes the check.

    A model that is `owned` keeps our attention. Any other gets its own back after each pass.
    """
    engine = next(_agreeing(model), None) or Engine(model, "fresh")
    engine.forget()
    if owned and engine.attention:
        text_model(model).set_attn_implementation(engine.attention)
    return engine


def _agreeing(model: PreTrainedModel) -> Iterator[Engine]:
    config: Any = model.config.get_text_config()
    tokens = np.random.default_rng(0).integers(config.vocab_size, size=64, dtype=np.int32)
    whole = Segment(tokens[:24], 0, tuple((0, k, k + 1) for k in range(16, 24)))
    trunk, branch = whole.part(0, 12), whole.part(16, 24)
    decoy = Segment(np.r_[tokens[:16], tokens[24:]], 12)
    fresh = Engine(model, "fresh").forward([whole]).residuals
    tolerance = 1e-4 if model.dtype == torch.float32 else 0.1

    def checked(mode: Mode, attention: str | None, *passes: Pass) -> Iterator[Engine]:
        engine, logits = Engine(model, mode, attention), int(mode == "appended")
        try:
            found = [engine.forward(one, logits=logits).residuals for one in passes][-1]
        except torch.OutOfMemoryError:
            raise
        except Exception:  # A model that cannot be run so may fail in any way.
            return
        errors, sizes = (
            np.linalg.norm(a, axis=(0, 2))
            for a in (found - fresh[-len(found) :], fresh[-len(found) :])
        )
        if (errors <= tolerance * sizes).all():
            yield engine

    # Eager attention may have sinks or caps that no other has, and shows its weights anyway.
    can_switch = config._attn_implementation != "eager"
    with prepared(model, OUR_ATTENTION if can_switch else None):
        can_switch = config._attn_implementation == OUR_ATTENTION
    may_share, branching = may_share_prefixes(model.config), ([trunk], [decoy], [branch])
    if may_share and can_switch:
        takes_positions = "position_ids" in inspect.signature(model.forward).parameters
        if takes_positions and may_batch_branches(model.config):
            yield from checked("batched", OUR_ATTENTION, [trunk], [decoy, branch])
        yield from checked("cached", OUR_ATTENTION, *branching)
    stock = OBSERVED_ATTENTION if can_switch else None
    if may_share:
        yield from checked("cached", stock, *branching)
    yield from checked(
        "appended", stock, *([whole.part(*ends)] for ends in pairwise((0, 22, 23, 24)))
    )
    yield from checked("fresh", stock, [whole])
