"""A corpus's graphs and counts, as `edgeprobe graph --json` prints them."""

from collections.abc import Sequence
from functools import cache
from math import comb
from typing import Any, NotRequired

from typing_extensions import TypedDict

from edgeprobe.graphs.agreement import Agreement, agreement, edge_keys
from edgeprobe.graphs.oracles import ORACLES, Oracle, find_edges
from edgeprobe.graphs.origin import line_of
from edgeprobe.graphs.structure import transitive_only
from edgeprobe.logs.corpus import Corpus
from edgeprobe.logs.trajectory import Edge, Trajectory
from edgeprobe.utils.text import name_of


class Parent(TypedDict, total=False):
    """For a subagent: the trajectory and the call that started it."""

    parent: str
    parent_call: int


class Graph(Parent):
    id: str
    tools: list[str]
    edges: list[list[int]]
    evidence: list[list[dict[str, Any]]]
    transitive: list[list[int]]


class GraphSummary(TypedDict):
    oracle: str
    trajectories: int
    calls: int
    pairs: int
    direct: int
    transitive: int
    notes: dict[str, int]
    agreement: NotRequired[Agreement]
    graphs: list[Graph]


def summarise(
    corpus: Corpus,
    oracle: str | Oracle,
    id_keys: Sequence[str],
    against: str | Oracle | None = None,
) -> GraphSummary:
    edges = [find_edges(trajectory, oracle, id_keys) for trajectory in corpus.trajectories]
    graphs = [
        Graph(
            id=trajectory.id,
            tools=(tools := [step.call.name for step in trajectory.steps()]),
            edges=[[edge.source, edge.target] for edge in own_edges],
            evidence=_evidence(trajectory, own_edges),
            **_parent(trajectory),
            transitive=transitive_only(len(tools), own_edges),
        )
        for trajectory, own_edges in zip(corpus.trajectories, edges, strict=True)
    ]
    summary = GraphSummary(
        oracle=name_of(oracle, ORACLES),
        trajectories=len(graphs),
        calls=sum(len(graph["tools"]) for graph in graphs),
        pairs=sum(comb(len(graph["tools"]), 2) for graph in graphs),
        direct=sum(map(len, edges)),
        transitive=sum(len(graph["transitive"]) for graph in graphs),
        notes=corpus.notes,
        graphs=graphs,
    )
    if against is not None:
        other = [find_edges(trajectory, against, id_keys) for trajectory in corpus.trajectories]
        summary["agreement"] = agreement(
            summary["oracle"], edge_keys(edges), name_of(against, ORACLES), edge_keys(other)
        )
    return summary


def _evidence(trajectory: Trajectory, edges: list[Edge]) -> list[list[dict[str, Any]]]:
    steps = trajectory.steps()
    line = cache(lambda output, value: line_of(output or "", value))
    return [
        [
            {**item.model_dump(), "line": line(steps[e.source].output, item.value)}
            for item in e.evidence
        ]
        for e in edges
    ]


def _parent(trajectory: Trajectory) -> Parent:
    link = Parent(parent=trajectory.meta["parent"]) if "parent" in trajectory.meta else Parent()
    if (call := trajectory.meta.get("parent_call", "")).isdecimal():
        link["parent_call"] = int(call)
    return link
