"""The values that make a graph's edges, with credentials masked."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from edgeprobe.graphs.summary import Graph, GraphSummary
from edgeprobe.graphs.values import leaves
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.utils.masking import current_masker


class SummaryOfLogs(dict[str, Any]):
    """A `GraphSummary` that keeps its trajectories, which it takes to mask the evidence."""

    def __init__(self, summary: GraphSummary, trajectories: Sequence[Trajectory]) -> None:
        super().__init__(summary)
        self._trajectories = trajectories

    def masked(self) -> GraphSummary:
        graphs = [_masked(*pair) for pair in zip(self["graphs"], self._trajectories, strict=True)]
        return cast(GraphSummary, {**self, "graphs": graphs})


def _masked(graph: Graph, trajectory: Trajectory) -> Graph:
    masker, steps = current_masker(), trajectory.steps()

    @cache
    def arguments(call: int) -> str:
        return "\n".join(leaf.text for leaf in leaves(steps[call].call.arguments))

    def masked(value: str, call: int) -> str:
        # An oracle may match a mere piece of a password, which only the text round it can tell.
        start = arguments(call).find(value)
        if start < 0:
            return masker.mask(value)
        return masker.excerpt(arguments(call), start, start + len(value))

    evidence = [
        [item | {"value": masked(item["value"], target)} for item in items]
        for (_, target), items in zip(graph["edges"], graph["evidence"], strict=True)
    ]
    return {**graph, "evidence": evidence}
