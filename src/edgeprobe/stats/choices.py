"""Choices of source that tool names cannot settle: crossed edges, and one of several like calls."""

from dataclasses import dataclass

import numpy as np

from edgeprobe.graphs.pairs import PairTable
from edgeprobe.graphs.structure import crossed_sets
from edgeprobe.logs.trajectory import Edge
from edgeprobe.utils.arrays import Bools, Floats, Ints

# Crossed sets grow with the square of a trajectory's edges, so later ones make none.
MOST_EDGES = 500
# Logits are float32, and a difference this small beside them is rounding.
_TIE = 1e-5


@dataclass(frozen=True)
class Crossings:
    # (sets, 4): the rows of a → c, b → d, a → d and b → c.
    rows: Ints

    def won(self, scores: Floats) -> Floats:
        parts = scores[self.rows]
        margin = parts @ [1, 1, -1, -1]
        is_tie = np.abs(margin) <= _TIE * np.maximum(np.abs(parts).max(1), 1)
        return np.where(is_tie, 0.5, margin > 0)

    def among_like_tools(self, table: PairTable) -> "Crossings":
        pairs = table.tool_pairs()[self.rows]
        return Crossings(self.rows[pairs[:, 0] == pairs[:, 1]])


def crossings(table: PairTable, labels: Bools) -> Crossings:
    crossed = []
    for rows in table.by_trajectory():
        at = {(int(table.i[row]), int(table.j[row])): row for row in rows}
        edges = [Edge(source=i, target=j) for (i, j), row in at.items() if labels[row]]
        crossed += [
            (at[a, c], at[b, d], at[a, d], at[b, c])
            for a, b, c, d in crossed_sets(edges[:MOST_EDGES])
        ]
    return Crossings(np.array(crossed, np.int64).reshape(-1, 4))


def like_calls(table: PairTable) -> Ints:
    """Number the rows, alike for those of one target whose sources have one tool."""
    keys = np.column_stack([table.rows[:, 1], table.tool_codes()[:, 0]])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


class CandidateSets:
    """Each is a target and the earlier calls of one tool, of which some but not all feed it."""

    def __init__(self, table: PairTable, labels: Bools, chosen: Bools | bool = True) -> None:
        candidates, chosen = like_calls(table), np.broadcast_to(chosen, len(table))
        sources, sizes = np.bincount(candidates, labels & chosen), np.bincount(candidates, chosen)
        self._rows = np.flatnonzero(chosen & ((sources > 0) & (sources < sizes))[candidates])
        _, first, self._set_of = np.unique(
            candidates[self._rows], return_index=True, return_inverse=True
        )
        self._labels = labels[self._rows]
        # One row of each.
        self.rows: Ints = self._rows[first]

    def won(self, scores: Floats) -> Floats:
        """Say whether the best-scored call is a source. Tied calls share the choice."""
        values, best = scores[self._rows], np.full(len(self.rows), -np.inf)
        np.maximum.at(best, self._set_of, values)
        top = values >= best[self._set_of] - _TIE * np.maximum(np.abs(values), 1)
        return np.bincount(self._set_of, top & self._labels) / np.bincount(self._set_of, top)
