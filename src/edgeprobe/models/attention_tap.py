"""How much each head attends from a call's argument values to each earlier output."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

from edgeprobe.models.attention import observer
from edgeprobe.models.tokens import Layout
from edgeprobe.utils.arrays import Ints

# Added before the logarithm, so that an output which cannot be seen has a finite feature.
FLOOR = 1e-6
# So many scores are held at a time.
_SCORES = {"cpu": 1 << 22, "cuda": 1 << 26, "mps": 1 << 24}


@dataclass(frozen=True)
class Rows:
    """Some queries. Made once for all layers, since each copy to a GPU would wait for it."""

    index: Tensor
    # (queries, the last keys): the keys that come after each query.
    future: Tensor
    # (keys up to the last query, ranges)
    inside: Tensor


class _SdpaWatch(TorchFunctionMode):
    """Shows each call of torch's attention kernel to a function, in this thread only."""

    def __init__(self, observe: Callable[..., None]) -> None:
        self._observe = observe

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is scaled_dot_product_attention:
            self._observe(*args, **kwargs or {})
        return func(*args, **kwargs or {})


class AttentionTap:
    """Reads some rows of attention for one segment of a pass, whose first token is at `low`."""

    def __init__(self, queries: Mapping[int, tuple[Ints, Ints]], low: int, blocks: int) -> None:
        """Take each span's query positions, and the ranges of keys to sum over."""
        self.queries, self._low = queries, low
        self._masses: dict[int, list[Tensor]] = {span: [] for span in queries}
        self._rows: dict[tuple[int, int, torch.device], list[Rows]] = {}
        self._heads = [0] * blocks

    @property
    def heads(self) -> tuple[int, ...]:
        """How many heads each block was seen to have."""
        return tuple(self._heads)

    def masses(self, span: int) -> NDArray[np.float32]:
        """Return a span's attention, of shape (positions, ranges, heads)."""
        if not (by_block := self._masses[span]):
            return np.empty((*map(len, self.queries[span]), 0), np.float32)
        joined = torch.cat([mass.to(by_block[-1].device) for mass in by_block])
        return joined.cpu().permute(1, 2, 0).numpy()

    def watch(self, block_of: Mapping[torch.nn.Module, int], kind: str, undo: ExitStack) -> None:
        """Record these modules' attention, if its kind is ours or eager, until `undo` closes."""

        def observe(module: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
            if module in block_of:
                self.compute(block_of[module], *args, **kwargs)

        undo.callback(observer.reset, observer.set(observe))
        for part, block in block_of.items():
            if kind == "eager" and hasattr(part, "layer_idx"):
                undo.enter_context(part.register_forward_hook(partial(self._given, block)))

    def watch_sdpa(self, blocks: Sequence[torch.nn.Module], length: int, undo: ExitStack) -> None:
        """Record transformers' SDPA in a pass of `length` tokens.

        It keeps its own name, since a model may build its mask only under that name.
        """
        entered: list[int] = []

        def enter(number: int, *_: Any) -> None:
            entered.append(number)

        def observe(
            query: Tensor,
            key: Tensor,
            value: Tensor,
            attn_mask: Tensor | None = None,
            scale: float | None = None,
            **_: Any,
        ) -> None:
            # For a single token, transformers lays the heads that share a key out as rows.
            def by_head(rows: Tensor) -> Tensor:
                return rows.reshape(1, -1, 1, rows.shape[-1]) if length == 1 else rows

            mask = None if attn_mask is None else by_head(attn_mask)
            self.compute(entered[-1], by_head(query), key, value, mask, scale)

        for number, block in enumerate(blocks):
            undo.enter_context(block.register_forward_pre_hook(partial(enter, number)))
        undo.enter_context(_SdpaWatch(observe))

    def compute(
        self,
        block: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None,
        scaling: float | None = None,
        position_bias: Tensor | None = None,
        **_: Any,
    ) -> None:
        """Compute the wanted rows from the arguments of an attention function."""
        heads, width = query.shape[1], query.shape[3]
        keys = key[0].float().transpose(1, 2)

        def weights(rows: Rows) -> Tensor:
            seen = len(rows.inside)
            chosen = query[0, :, rows.index].float() * (scaling or width**-0.5)
            scores = (chosen.reshape(len(keys), -1, width) @ keys[..., :seen]).view(heads, -1, seen)
            if position_bias is not None:
                scores += position_bias[0, :, rows.index, :seen]
            if attention_mask is None:
                scores[..., -rows.future.shape[1] :].masked_fill_(rows.future, -torch.inf)
            elif attention_mask.dtype == torch.bool:
                scores.masked_fill_(~attention_mask[0, :, rows.index, :seen], -torch.inf)
            else:
                scores += attention_mask[0, :, rows.index, :seen]
            return scores.softmax(-1)

        self._sum(block, heads, query.device, weights)

    def _given(self, block: int, _: torch.nn.Module, args: Any, output: Any) -> None:
        """Read the weights that eager attention has made, with any sinks or caps."""
        made = output[1] if isinstance(output, tuple) and len(output) > 1 else None
        if isinstance(made, Tensor) and made.ndim == 4:

            def weights(rows: Rows) -> Tensor:
                return made[0, :, rows.index, : len(rows.inside)].float()

            self._sum(block, made.shape[1], made.device, weights)

    def _sum(
        self, block: int, heads: int, device: torch.device, weights: Callable[[Rows], Tensor]
    ) -> None:
        self._heads[block] += heads
        for span, by_block in self._masses.items():
            if (key := (span, heads, device)) not in self._rows:
                self._rows[key] = list(self._split(*key))
            by_block.append(self.reduce(self._rows[key], weights))

    def reduce(self, parts: list[Rows], weights: Callable[[Rows], Tensor]) -> Tensor:
        """Return one block's attention, of shape (heads, queries, ranges)."""
        return torch.cat([weights(rows) @ rows.inside for rows in parts], 1)

    def _split(self, span: int, heads: int, device: torch.device) -> Iterator[Rows]:
        positions, ranges = self.queries[span]
        step = max(1, _SCORES[device.type] // (heads * int(positions[-1] + 1)))
        first, after = torch.tensor(ranges, device=device).T
        keys = torch.arange(int(positions[-1] + 1), device=device)
        inside = ((keys[:, None] >= first) & (keys[:, None] < after)).float()
        for part in np.split(positions, range(step, len(positions), step)):
            places, seen = torch.tensor(part, device=device), part[-1] + 1
            yield Rows(places - self._low, keys[part[0] : seen] > places[:, None], inside[:seen])


def summarise(layout: Layout, masses: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reduce (layout.rows, outputs, heads) to (outputs, heads, ATTENTION_STATS)."""
    logs = np.log(masses + np.float32(FLOOR))
    values = [
        logs[first:after].mean(0) for first, after in np.searchsorted(layout.rows, layout.values)
    ]
    mean = np.log(masses.mean(0) + np.float32(FLOOR))
    return np.stack([mean, logs.max(0), np.max(values, axis=0)], axis=-1)
