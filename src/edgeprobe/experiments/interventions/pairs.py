"""Minimal pairs: two trajectories whose graphs differ in one edge where their tools agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from edgeprobe.graphs.pairs import PairTable
from edgeprobe.logs.trajectory import Edge


@dataclass(frozen=True)
class MinimalPair:
    """Rows of the pair table: the differing pair of calls, in each of the trajectories."""

    recipient: int
    donor: int
    # The same two tools in another task, with the recipient's label.
    control: int | None


def differing_edges(
    tools: Sequence[Sequence[str]], graphs: Sequence[Sequence[Edge]]
) -> list[tuple[int, int, int, int]]:
    """Return (trajectory, trajectory, source, target) for each minimal pair."""
    edges = [{(edge.source, edge.target) for edge in graph} for graph in graphs]
    candidates = []
    for a, b in combinations(range(len(tools)), 2):
        if (shared := _shared(tools[a], tools[b])) > 1:
            differing = [(i, j) for i, j in edges[a] ^ edges[b] if j < shared]
            candidates += [(a, b, *differing[0])] if len(differing) == 1 else []
    return candidates


def assign_roles(
    differing: Sequence[tuple[int, int, int, int]],
    tools: Sequence[Sequence[str]],
    table: PairTable,
    rng: np.random.Generator,
) -> list[MinimalPair]:
    """Choose each pair's recipient at random, and a control. Pairs with unstored calls go."""
    row_of = table.row_of()
    labels, tool_pairs, pairs = table.labels("direct"), table.tool_pairs(), []
    for a, b, i, j in differing:
        if (a, i, j) not in row_of or (b, i, j) not in row_of:
            continue
        recipient, donor = rng.permutation([row_of[a, i, j], row_of[b, i, j]]).tolist()
        alike = (labels == labels[recipient]) & (tool_pairs == tool_pairs[recipient])
        candidates = rng.permutation(
            np.flatnonzero(alike & (table.group != table.group[recipient]))
        )

        def likeness(row: int, a: int = a, i: int = i, j: int = j) -> tuple[bool, bool, int]:
            shared = _shared(tools[a], tools[table.trajectory[row]])
            return table.i[row] == i, table.j[row] == j, min(shared, j + 1)

        pairs.append(
            MinimalPair(recipient, donor, max(candidates.tolist(), key=likeness, default=None))
        )
    return pairs


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    return next(
        (k for k, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
