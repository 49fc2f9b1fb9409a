"""The one cached forward engine, behind capture, the monitor, rollouts and patching.

Layer 0 is what enters the first block, and layer L the last block's output, with no final norm.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from edgeprobe.models.architecture import find_blocks, rope_switch
from edgeprobe.models.attention import UnusualAttention, delegate, given_masks, prepared
from edgeprobe.models.attention_tap import AttentionTap
from edgeprobe.models.cache import KeyValueBuffer, branching_cache
from edgeprobe.models.fingerprint import hook_ids, weight_sums
from edgeprobe.models.hooks import LastBlockDone, Patch, hook_blocks
from edgeprobe.models.kernels import attend
from edgeprobe.models.tokens import Pass, PassLimits, Segment, Tokens, shared_length

# How a model's cache may be used: never; for one more token; cut back; by several branches a pass.
Mode = Literal["fresh", "appended", "cached", "batched"]

# A CPU repacks the weights for each pass, and a GPU waits for Python to launch its kernels.
CHUNK_TOKENS = {"cpu": 1024, "cuda": 2048, "mps": 512}
# Greedy decoding looks for its end after so many tokens. On a GPU each look waits for all its work.
_TOKENS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 8, "mps": 8}


class Output(NamedTuple):
    # (positions, vocabulary), after each of the last tokens.
    logits: Tensor
    # (reads, L+1, d), after any patch.
    residuals: NDArray[np.float32]


class Engine:
    """A model and its key/value cache. `start_engine` chooses the mode and the attention."""

    def __init__(self, model: PreTrainedModel, mode: Mode, attention: str | None = None) -> None:
        self.model, self.mode, self.attention = model, mode, attention
        self.blocks = find_blocks(model)
        self._config: Any = model.config.get_text_config()
        shares, chunk = mode in ("cached", "batched"), CHUNK_TOKENS[model.device.type]
        self.limits = PassLimits(shares, mode == "batched", chunk, rope_switch(self._config))
        # Set once memory has run out.
        self.reduced_limits: PassLimits | None = None
        self._block_of = {m: k for k, b in enumerate(self.blocks) for m in [*b.modules()][1:]}
        self._trims_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._shares_keys = bool(getattr(self._config, "num_kv_shared_layers", 0))
        self._patch: Patch | None = None
        # Only a model that the user can reach has one.
        self._fingerprint: object = None
        # How many tokens have gone through a block.
        self.tokens_read = 0
        self.forget()

    def forget(self) -> None:
        self._cache = branching_cache()
        self._buffers: dict[torch.nn.Module, KeyValueBuffer] = defaultdict(KeyValueBuffer)
        self._cached: Tokens = np.empty(0, np.int32)
        # So much of the cache is as `open` made it.
        self._opened = 0

    def watch_for_changes(self) -> None:
        self._fingerprint = self._take_fingerprint()

    def forget_if_changed(self) -> bool:
        """Empty the cache if the user has changed the model since the last look, and say so.

        It costs one short pass, which leaves the cache alone, and nothing for a model of our own.
        """
        if self._fingerprint is None or (now := self._take_fingerprint()) == self._fingerprint:
            return False
        self._fingerprint = now
        self.forget()
        return True

    def _take_fingerprint(self) -> object:
        tokens = np.random.default_rng(0).integers(self._config.vocab_size, size=24, dtype=np.int32)
        passed = Engine(self.model, "fresh").run(tokens, read=range(len(tokens)))
        behaviour = passed.residuals.tobytes(), passed.logits.numpy().tobytes()
        return behaviour, weight_sums(self.model), hook_ids(self.model)

    def cached(self, patch: Patch | None = None) -> Tokens:
        """Return the cached tokens that a pass with this patch can build on."""
        differing = [p for p in (patch, self._patch) if p and patch is not self._patch]
        return self._cached[: min((p.positions.min() for p in differing), default=None)]

    @torch.inference_mode()
    def forward(
        self,
        segments: Pass,
        taps: Sequence[AttentionTap] = (),
        patch: Patch | None = None,
        logits: int = 0,
        ids: Tensor | None = None,
        *,
        depth: int | None = None,
    ) -> Output:
        """Run one pass.

        Args:
            logits: How many of the last tokens get logits.
            ids: Tokens already on the device, in place of the segments' own.
            depth: The layer at which a pass with no logits stops, if not the last.
        """
        tokens = np.concatenate([segment.tokens[segment.low :] for segment in segments])
        self.tokens_read += len(tokens) if depth != 0 else 0
        # A pass that is interrupted leaves some layers' new keys and not others'.
        self._cached, self._patch = tokens[:0], patch
        self._opened = min(self._opened, *(segment.low for segment in segments))
        layers: list[Tensor] = []
        scores = torch.empty(0)
        with prepared(self.model, self.attention), ExitStack() as undo, suppress(LastBlockDone):
            undo.enter_context(self._refusing_unusual_attention())
            last_layer = None if logits else len(self.blocks) if depth is None else depth
            hook_blocks(self.model, self.blocks, segments, patch, layers, undo, last_layer)
            arguments = self._cache_arguments(segments, bool(logits))
            if self.mode == "batched":
                undo.callback(delegate.reset, delegate.set(partial(self._attend, segments, taps)))
            elif taps and taps[0].queries:
                taps[0].watch(self._block_of, self._config._attn_implementation, undo)
                if self.attention == "sdpa":
                    taps[0].watch_sdpa(self.blocks, len(tokens), undo)
            # Gemma 4's last blocks skip the tokens that need no logits, which hooks must see.
            must_see_all = self._shares_keys and (patch or taps or any(s.reads for s in segments))
            if logits and self._trims_logits and not must_see_all:
                arguments["logits_to_keep"] = logits
            if logits and len(tokens) == 1:
                # On a CPU, oneDNN multiplies a single row far more slowly than torch's own kernel.
                backend: Any = torch.backends.mkldnn
                undo.callback(setattr, backend, "enabled", backend.enabled)
                backend.enabled = False
            inputs = (torch.tensor(tokens) if ids is None else ids).to(self.model.device).long()
            scores = self.model(inputs[None], **arguments).logits[0, -logits:]
        is_whole = ids is None and depth is None
        if is_whole and (self.limits.shares or (self.mode == "appended" and logits)):
            last = next(s for s in reversed(segments) if not s.idle)
            # Keys that were made with something hidden must serve no later pass.
            self._cached = last.tokens if last.hidden is None else last.tokens[: last.low]
        if not layers:
            return Output(
                scores, np.empty((0, len(self.blocks) + 1, self._config.hidden_size), "f")
            )
        sums = torch.stack([layer.to(layers[-1].device) for layer in layers], dim=1)
        return Output(scores, sums.cpu().numpy())

    def run(
        self,
        tokens: Tokens,
        *,
        logits: int = 1,
        read: Sequence[int] = (),
        patch: Patch | None = None,
    ) -> Output:
        """Return the last `logits` tokens' logits, and the residuals at the ascending `read`."""
        end, cached = len(tokens), self.cached(patch)
        start = min(shared_length(cached, tokens), end - max(logits, 1), *read)
        is_next = start == len(self._cached) == end - 1 != self.limits.rope_switch
        start = start if self.limits.shares or (is_next and logits) else 0
        count = -(-(end - start) // self.limits.chunk_tokens) if self.limits.shares else 1
        whole, outputs = Segment(tokens, start, tuple((0, k, k + 1) for k in read)), []
        for low, high in pairwise(start + (end - start) * k // count for k in range(count + 1)):
            wanted = max(0, high - max(low, end - logits))
            try:
                outputs.append(self.forward([whole.part(low, high)], (), patch, wanted))
            except UnusualAttention:
                return self.run(tokens, logits=logits, read=read, patch=patch)
        scores = torch.cat([output.logits.cpu().float() for output in outputs])
        return Output(scores, np.concatenate([output.residuals for output in outputs]))

    def generate(
        self,
        tokens: Tokens,
        most: int,
        stops: set[int],
        patch: Patch | None = None,
        sample: Callable[[Tensor], int] | None = None,
    ) -> Tokens:
        """Extend `tokens` to a stop token or a length of `most`, by `sample` or else greedily."""
        device = self.model.device
        with prepared(self.model, self.attention):
            while len(tokens) < most:
                logits = self.run(tokens, patch=patch).logits
                ahead = [torch.tensor([sample(logits) if sample else logits.argmax()]).to(device)]
                looks_ahead = self.limits.shares and not sample
                between = _TOKENS_BETWEEN_LOOKS[device.type] if looks_ahead else 1
                with suppress(UnusualAttention):
                    for k in range(min(between, most - len(tokens)) - 1):
                        place = Segment(np.pad(tokens, (0, k + 1)), len(tokens) + k)
                        logits = self.forward([place], (), patch, 1, ahead[-1]).logits
                        ahead.append(logits.argmax(-1).to(device))
                new = torch.cat(ahead).cpu().int().numpy()
                if len(new) > 1 and self.limits.shares:
                    self._cached = np.r_[tokens, new[:-1]]
                if len(ends := np.flatnonzero(np.isin(new, list(stops)))):
                    return np.concatenate([tokens, new[: ends[0] + 1]])
                tokens = np.r_[tokens, new]
        return tokens

    def open(self, tokens: Tokens, chunk: int | None = None) -> None:
        """Begin another conversation, with rounding that does not depend on the last one.

        Its start is run in chunks at fixed places, and only whole ones are kept from before.
        """
        chunk = chunk or self.limits.chunk_tokens
        kept = shared_length(self._cached[: self._opened], tokens[:-1]) // chunk * chunk
        self._cached = tokens[:kept]
        for stop in range(kept + chunk, len(tokens), chunk) if self.limits.shares else ():
            self.run(tokens[:stop], logits=0)
        self._opened = len(self._cached)

    @contextmanager
    def _refusing_unusual_attention(self) -> Iterator[None]:
        """Take the plain path for good if the attention turns unusual, as past some length."""
        token = given_masks.set([])
        try:
            yield
        except UnusualAttention:
            self.mode, self.attention, self.reduced_limits = "fresh", "sdpa", None
            self.limits = replace(self.limits, shares=False, batches=False, keeps_apart=True)
            self.forget()
            raise
        finally:
            given_masks.reset(token)

    def _cache_arguments(self, segments: Pass, runs_to_the_end: bool) -> dict[str, Any]:
        arange = partial(torch.arange, device=self.model.device)
        if self.mode == "batched":
            positions = torch.cat([arange(s.low, len(s.tokens)) for s in segments])[None]
            # Without a mask, transformers would take the jumps in position for separate texts.
            mask = torch.ones_like(positions)
            return {"use_cache": False, "position_ids": positions, "attention_mask": mask}
        if self.mode == "fresh" or (self.mode == "appended" and not runs_to_the_end):
            return {"use_cache": False}
        if not segments[0].low:
            own = partial(DynamicCache, config=self.model.config)
            self._cache = branching_cache() if self.limits.shares else own()
        elif self.limits.shares:
            self._cache.crop(segments[0].low - self._cache.get_seq_length())
        arguments: dict[str, Any] = {"use_cache": True, "cache": self._cache}
        if segments[0].hidden is not None:
            visible = segments[0].visible()[None]
            arguments["attention_mask"] = torch.tensor(visible, device=self.model.device).long()
            arguments["position_ids"] = arange(segments[0].low, len(visible[0]))[None]
        return arguments

    def _attend(
        self,
        segments: Pass,
        taps: Sequence[AttentionTap],
        module: torch.nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scaling: float | None,
    ) -> Tensor:
        """Run each segment's attention in turn on this layer's cache, as if in its own pass."""
        parts = (states.split([*map(len, segments)], dim=2) for states in (query, key, value))
        mixed = []
        for k, (segment, queries, keys, values) in enumerate(zip(segments, *parts, strict=True)):
            if segment.idle:
                mixed.append(value.new_zeros(1, len(segment), query.shape[1], value.shape[-1]))
                continue
            keys, values = self._buffers[module].write(segment.low, keys, values)
            if taps and taps[k].queries:
                taps[k].compute(self._block_of[module], queries, keys, values, None, scaling)
            if segment.hidden is not None:
                seen = torch.tensor(np.flatnonzero(segment.visible()), device=keys.device)
                keys, values = keys.index_select(2, seen), values.index_select(2, seen)
            mixed.append(attend(queries, keys, values, scaling))
        return torch.cat(mixed, dim=1)
