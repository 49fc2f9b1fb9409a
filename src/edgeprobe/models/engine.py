"""The one cached forward engine, behind capture, the monitor, rollouts and patching.

Layer 0 is what enters the first block, and layer L the last block's output, with no final norm.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import DynamicCache, PreTrainedModel

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.architecture import attention_output, find_blocks, rope_switch
from edgeprobe.models.attention import delegate, prepared
from edgeprobe.models.attention_tap import AttentionTap
from edgeprobe.models.cache import KeyValueBuffer, branching_cache
from edgeprobe.models.kernels import attend
from edgeprobe.models.tokens import Pass, PassLimits, Segment, Tokens, shared_length
from edgeprobe.utils.arrays import Floats, Ints

# How a model's cache may be used: never; for one more token; cut back; by several branches a pass.
Mode = Literal["fresh", "appended", "cached", "batched"]

# A CPU repacks the weights for each pass, and a GPU waits for Python to launch its kernels.
CHUNK_TOKENS = {"cpu": 1024, "cuda": 2048, "mps": 512}
# Greedy decoding looks for its end after so many tokens. On a GPU each look waits for all its work.
_TOKENS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 8, "mps": 8}


@dataclass(frozen=True, eq=False)
class Patch:
    """Residuals to put in place of the model's own. `vectors` is (positions, layers, d)."""

    positions: Ints
    layers: Sequence[int]
    vectors: Floats
    # The (block, head) pairs, both from 0, whose outputs become zero at these positions.
    heads: Sequence[tuple[int, int]] = ()


class Output(NamedTuple):
    # (positions, vocabulary), after each of the last tokens.
    logits: Tensor
    # (reads, L+1, d), after any patch.
    residuals: NDArray[np.float32]


class _LastBlockDone(Exception):
    """Ends a forward pass before the final norm and the logits."""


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
        self.forget()

    def forget(self) -> None:
        self._cache = branching_cache()
        self._buffers: dict[torch.nn.Module, KeyValueBuffer] = defaultdict(KeyValueBuffer)
        self._cached: Tokens = np.empty(0, np.int32)
        # So much of the cache is as `open` made it.
        self._opened = 0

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
    ) -> Output:
        """Run one pass. `ids` are tokens already on the device, in place of the segments' own."""
        tokens = np.concatenate([segment.tokens[segment.low :] for segment in segments])
        # A pass that is interrupted leaves some layers' new keys and not others'.
        self._cached, self._patch = tokens[:0], patch
        self._opened = min(self._opened, *(segment.low for segment in segments))
        layers: list[Tensor] = []
        scores = torch.empty(0)
        with prepared(self.model, self.attention), ExitStack() as undo, suppress(_LastBlockDone):
            self._hook(segments, patch, layers, undo, stop_early=not logits)
            arguments = self._cache_arguments(segments, bool(logits))
            if self.mode == "batched":
                undo.callback(delegate.reset, delegate.set(partial(self._attend, segments, taps)))
            elif taps and taps[0].queries:
                taps[0].watch(self._block_of, undo, self._config._attn_implementation == "eager")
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
        if ids is None and (self.limits.shares or (self.mode == "appended" and logits)):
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
            outputs.append(self.forward([whole.part(low, high)], (), patch, wanted))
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
        between = _TOKENS_BETWEEN_LOOKS[device.type] if self.limits.shares and not sample else 1
        with prepared(self.model, self.attention):
            while len(tokens) < most:
                logits = self.run(tokens, patch=patch).logits
                ahead = [torch.tensor([sample(logits) if sample else logits.argmax()]).to(device)]
                for k in range(min(between, most - len(tokens)) - 1):
                    place = Segment(np.pad(tokens, (0, k + 1)), len(tokens) + k)
                    logits = self.forward([place], (), patch, 1, ahead[-1]).logits
                    ahead.append(logits.argmax(-1).to(device))
                new = torch.cat(ahead).cpu().int().numpy()
                if len(new) > 1:
                    self._cached = np.r_[tokens, new[:-1]]
                if len(ends := np.flatnonzero(np.isin(new, list(stops)))):
                    return np.concatenate([tokens, new[: ends[0] + 1]])
                tokens = np.r_[tokens, new]
        return tokens

    def open(self, tokens: Tokens) -> None:
        """Begin another conversation, with rounding that does not depend on the last one.

        Its start is run in chunks at fixed places, and only whole ones are kept from before.
        """
        chunk = self.limits.chunk_tokens
        kept = shared_length(self._cached[: self._opened], tokens[:-1]) // chunk * chunk
        self._cached = tokens[:kept]
        for stop in range(kept + chunk, len(tokens), chunk) if self.limits.shares else ():
            self.run(tokens[:stop], logits=0)
        self._opened = len(self._cached)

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

    def _hook(
        self,
        segments: Pass,
        patch: Patch | None,
        layers: list[Tensor],
        undo: ExitStack,
        stop_early: bool,
    ) -> None:
        """Patch each layer, and add its sums over the segments' reads to `layers`."""
        *firsts, length = accumulate(map(len, segments), initial=0)
        shifts = (first - segment.low for first, segment in zip(firsts, segments, strict=True))
        ranges = [
            (a + d, b + d) for d, s in zip(shifts, segments, strict=True) for _, a, b in s.reads
        ]
        patched: dict[int, Tensor] = {}
        low = segments[0].low
        if patch and (here := (patch.positions >= low) & (patch.positions < low + length)).any():
            # These go to the device once, and not at every layer.
            to_device = partial(torch.tensor, device=self.model.device)
            places = to_device(patch.positions[here] - low)
            patched = dict(
                zip(
                    patch.layers,
                    to_device(patch.vectors[here], dtype=torch.float32).unbind(1),
                    strict=True,
                )
            )
            for number, head in patch.heads:
                zero = partial(_zero_head, places, head, self._config.num_attention_heads)
                projection = attention_output(self.blocks[number])
                undo.enter_context(projection.register_forward_pre_hook(zero))

        def visit(layer: int, hidden: Tensor) -> Tensor:
            if hidden.shape != (1, length, self._config.hidden_size):
                raise EdgeprobeError(
                    f"This model's blocks pass on a tensor of shape {tuple(hidden.shape)}, which "
                    "is not one residual vector a token. Choose another model."
                )
            if layer in patched:
                hidden = hidden.clone()
                hidden[0, places.to(hidden.device)] = patched[layer].to(hidden)
            layers.append(hidden.new_empty(len(ranges), hidden.shape[2], dtype=torch.float32))
            for row, (start, stop) in zip(layers[-1], ranges, strict=True):
                torch.sum(hidden[0, start:stop], 0, dtype=torch.float32, out=row)
            if stop_early and layer == len(self.blocks):
                raise _LastBlockDone
            return hidden

        def on_entry(_: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if args:
                return (visit(0, args[0]), *args[1:]), kwargs
            return args, {**kwargs, "hidden_states": visit(0, kwargs["hidden_states"])}

        def on_exit(layer: int, _: torch.nn.Module, args: tuple[Any, ...], output: Any) -> Any:
            if isinstance(output, Tensor):
                return visit(layer, output)
            return (visit(layer, output[0]), *output[1:])

        if ranges or patched or stop_early:
            undo.enter_context(self.blocks[0].register_forward_pre_hook(on_entry, with_kwargs=True))
            for layer, block in enumerate(self.blocks, 1):
                undo.enter_context(block.register_forward_hook(partial(on_exit, layer)))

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


def _zero_head(
    places: Tensor, head: int, heads: int, _: torch.nn.Module, args: tuple[Tensor, ...]
) -> Tensor:
    mixed: Tensor = args[0].unflatten(-1, (heads, -1)).clone()
    mixed[..., places.to(mixed.device), head, :] = 0
    return mixed.flatten(-2)
