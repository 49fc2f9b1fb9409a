"""Skipping the blocks below a patch, which would only repeat the clean pass."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import nn

from edgeprobe.models.engine import Engine


class LowerBlocks:
    """Records what some blocks give in a clean run, and replays it in the same run with a patch.

    It needs the skipped blocks' keys still in the cache, so patches must go from deep to shallow.
    """

    def __init__(self, engine: Engine, layers: Collection[int]) -> None:
        self._blocks = engine.blocks
        # Only in this mode does each block keep its keys when another block's are rewritten.
        usable = [layer for layer in layers if layer and engine.mode == "batched"]
        self._outputs: dict[int, list[Any]] = {layer: [] for layer in usable}
        # So many blocks have seen no patch since the clean run.
        self._clean = len(self._blocks)

    @contextmanager
    def recording(self) -> Iterator[None]:
        def keep(layer: int, _: object, __: object, output: Any) -> None:
            self._outputs[layer].append(output)

        with ExitStack() as undo:
            for layer in self._outputs:
                undo.enter_context(
                    self._blocks[layer - 1].register_forward_hook(partial(keep, layer))
                )
            yield

    @contextmanager
    def skipped(self, layer: int) -> Iterator[None]:
        """Make the blocks that lead up to `layer` return its clean residuals at once."""
        can_skip, self._clean = layer in self._outputs and layer <= self._clean, layer
        with ExitStack() as undo:
            for block in self._blocks[:layer] if can_skip else ():
                undo.enter_context(_replaying(block, iter(self._outputs[layer])))
            yield


@contextmanager
def _replaying(block: nn.Module, outputs: Iterator[Any]) -> Iterator[None]:
    """Make a block give these outputs in turn, and compute nothing. A hook cannot skip a block."""
    attributes = vars(block)
    # A block that accelerate has placed on a device has a `forward` of its own.
    own_forward = attributes.get("forward")
    attributes["forward"] = lambda *args, **kwargs: next(outputs)
    try:
        yield
    finally:
        del attributes["forward"]
        if own_forward is not None:
            attributes["forward"] = own_forward
