"""Where a capture's passes run: in this process, or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Protocol

from edgeprobe.capturing.plan import Plan
from edgeprobe.capturing.spans import SpanValues, read_spans
from edgeprobe.models.engine import Engine
from edgeprobe.models.tokens import PassLimits
from edgeprobe.utils.progress import Advance


class Weights(Protocol):
    """A recipe for a model, small enough to send to a worker."""

    def load(self) -> tuple[Engine, Callable[[], str]]:
        """Return the model's engine, and a function that names its revision."""


class Runner(Protocol):
    """Loads the model when it is first needed."""

    @property
    def limits(self) -> PassLimits: ...

    @property
    def revision(self) -> str: ...

    def task_count(self, tokens: int) -> int:
        """Return how many plans so much work should be cut into."""

    def read(self, plans: Sequence[Plan], advance: Advance) -> Iterator[tuple[int, SpanValues]]: ...


class Local:
    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    @property
    def engine(self) -> Engine:
        return self._loaded[0]

    @property
    def limits(self) -> PassLimits:
        return self.engine.limits

    @cached_property
    def revision(self) -> str:
        return self._loaded[1]()

    def task_count(self, tokens: int) -> int:
        return 1

    def read(self, plans: Sequence[Plan], advance: Advance) -> Iterator[tuple[int, SpanValues]]:
        for plan in plans:
            yield from read_spans(self.engine, plan, advance)

    @cached_property
    def _loaded(self) -> tuple[Engine, Callable[[], str]]:
        return self._weights.load()
