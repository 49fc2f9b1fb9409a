"""The hooks with which one pass reads and patches the residual stream."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from edgeprobe.errors import EdgeprobeError
from edgeprobe.models.architecture import attention_output
from edgeprobe.models.tokens import Pass
from edgeprobe.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Patch:
    """Residuals to put in place of the model's own. `vectors` is (positions, layers, d)."""

    positions: Ints
    layers: Sequence[int]
    vectors: Floats
    # The (block, head) pairs, both from 0, whose outputs become zero at these positions.
    heads: Sequence[tuple[int, int]] = ()


class LastBlockDone(Exception):
    """Ends a forward pass before the final norm and the logits."""


def hook_blocks(
    model: PreTrainedModel,
    blocks: Sequence[torch.nn.Module],
    segments: Pass,
    patch: Patch | None,
    layers: list[Tensor],
    undo: ExitStack,
    last_layer: int | None,
) -> None:
    """Patch each layer, and add its sums over the segments' reads to `layers`."""
    config: Any = model.config.get_text_config()
    *firsts, length = accumulate(map(len, segments), initial=0)
    shifts = (first - segment.low for first, segment in zip(firsts, segments, strict=True))
    ranges = [(a + d, b + d) for d, s in zip(shifts, segments, strict=True) for _, a, b in s.reads]
    patched: dict[int, Tensor] = {}
    low = segments[0].low
    if patch and (here := (patch.positions >= low) & (patch.positions < low + length)).any():
        # These go to the device once, and not at every layer.
        to_device = partial(torch.tensor, device=model.device)
        places = to_device(patch.positions[here] - low)
        patched = dict(
            zip(
                patch.layers,
                to_device(patch.vectors[here], dtype=torch.float32).unbind(1),
                strict=True,
            )
        )
        for number, head in patch.heads:
            zero = partial(_zero_head, places, head, config.num_attention_heads)
            projection = attention_output(blocks[number])
            undo.enter_context(projection.register_forward_pre_hook(zero))

    def visit(layer: int, hidden: Tensor) -> Tensor:
        if hidden.shape != (1, length, config.hidden_size):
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
        if layer == last_layer:
            raise LastBlockDone
        return hidden

    def on_entry(_: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args:
            return (visit(0, args[0]), *args[1:]), kwargs
        return args, {**kwargs, "hidden_states": visit(0, kwargs["hidden_states"])}

    def on_exit(layer: int, _: torch.nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        if isinstance(output, Tensor):
            return visit(layer, output)
        return (visit(layer, output[0]), *output[1:])

    if ranges or patched or last_layer is not None:
        undo.enter_context(blocks[0].register_forward_pre_hook(on_entry, with_kwargs=True))
        for layer, block in enumerate(blocks, 1):
            undo.enter_context(block.register_forward_hook(partial(on_exit, layer)))


def _zero_head(
    places: Tensor, head: int, heads: int, _: torch.nn.Module, args: tuple[Tensor, ...]
) -> Tensor:
    mixed: Tensor = args[0].unflatten(-1, (heads, -1)).clone()
    mixed[..., places.to(mixed.device), head, :] = 0
    return mixed.flatten(-2)
