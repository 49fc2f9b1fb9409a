"""A method says what a call drew on. With a threshold, it defines a graph."""

from collections.abc import Callable, Iterable
from typing import Protocol

from edgeprobe.graphs.history import History, NextCall, replay
from edgeprobe.graphs.places import Link
from edgeprobe.logs.trajectory import Edge, Trajectory
from edgeprobe.utils.text import name_of


class Method(Protocol):
    """A function from a history and the next call to the `Link`s that the call drew on.

    Example:
        >>> def latest_output(history, call):
        ...     return [Link(text.place(), 1.0) for text in list(history.outputs.values())[-1:]]
    """

    def __call__(self, history: History, call: NextCall, /) -> Iterable[Link]: ...


def links_to_outputs(trajectory: Trajectory, method: Method) -> dict[tuple[int, int], list[Link]]:
    """Run a method on every call, and return its links to outputs by (source, target)."""
    pairs: dict[tuple[int, int], list[Link]] = {}
    for history, call in replay(trajectory):
        for link in method(history, call):
            source = link.place.source
            if source.kind == "output" and source.call is not None:
                pairs.setdefault((source.call, call.number), []).append(link)
    return pairs


def oracle_of(method: Method, threshold: float) -> Callable[[Trajectory], list[Edge]]:
    """Return the oracle that draws an edge wherever a link to an output reaches the threshold.

    Example:
        >>> run("logs.json", oracle=oracle_of(latest_output, 0.5), model=model, out="runs/a")
    """

    def oracle(trajectory: Trajectory) -> list[Edge]:
        return [
            Edge(source=source, target=target)
            for (source, target), links in links_to_outputs(trajectory, method).items()
            if max(link.score for link in links) >= threshold
        ]

    oracle.__name__ = name_of(method)
    return oracle
