"""The pair table: one row for every i < j among a trajectory's stored calls."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeprobe.graphs.groups import assign_groups
from edgeprobe.graphs.structure import hop_counts
from edgeprobe.graphs.values import call_text
from edgeprobe.logs.trajectory import Edge, Trajectory
from edgeprobe.utils.arrays import Bools, Ints

Target = Literal["direct", "transitive"]
TARGETS: tuple[Target, ...] = ("direct", "transitive")


@dataclass(frozen=True)
class PairTable:
    trajectory: Ints
    group: Ints
    # The two calls' places in their trajectory, and how many calls it has.
    i: Ints
    j: Ints
    length: Ints
    # (pairs, 2): the two calls' rows among the stored vectors, and their tools' names.
    rows: Ints
    tools: NDArray[np.object_]
    hops: Ints

    def __len__(self) -> int:
        return len(self.i)

    def labels(self, target: Target) -> Bools:
        return np.equal(self.hops, 1) if target == "direct" else self.hops > 1

    def tool_codes(self) -> Ints:
        names = self.tools.ravel().tolist()
        codes = {name: code for code, name in enumerate(sorted(set(names)))}
        return np.array([codes[name] for name in names], dtype=np.int64).reshape(-1, 2)

    def tool_pairs(self) -> Ints:
        source, target = self.tool_codes().T
        return np.unique(source * 2 * len(self) + target, return_inverse=True)[1]

    def by_trajectory(self) -> list[Ints]:
        """Return each trajectory's rows."""
        starts = np.flatnonzero(np.diff(self.trajectory)) + 1
        return np.split(np.arange(len(self)), starts) if len(self) else []

    def row_of(self) -> dict[tuple[int, int, int], int]:
        """Map each (trajectory, i, j) to its row."""
        return {
            key: row for row, key in enumerate(zip(self.trajectory, self.i, self.j, strict=True))
        }

    def select(self, chosen: Bools | Ints) -> "PairTable":
        return PairTable(*(getattr(self, field.name)[chosen] for field in fields(self)))


Graphs = Sequence[Sequence[Edge]]


@dataclass(frozen=True)
class PairData:
    """Trajectories with their graphs, and the groups and the pair table that follow from them."""

    trajectories: Sequence[Trajectory]
    graphs: Graphs
    # The numbers, among all calls, of those that have vectors.
    stored: Ints
    group_by: tuple[str, ...] = ()

    def __add__(self, other: "PairData") -> "PairData":
        """Join two runs. A group that is in both stays one group."""
        return PairData(
            [*self.trajectories, *other.trajectories],
            [*self.graphs, *other.graphs],
            np.r_[self.stored, other.stored + sum(map(len, self.tools))],
            self.group_by + other.group_by,
        )

    @cached_property
    def tools(self) -> list[list[str]]:
        return [[step.call.name for step in t.steps()] for t in self.trajectories]

    @cached_property
    def call_texts(self) -> list[str]:
        """Each stored call's tool name and arguments."""
        every = [call_text(step.call) for t in self.trajectories for step in t.steps()]
        return [every[number] for number in self.stored]

    @cached_property
    def groups(self) -> Ints:
        return assign_groups(self.trajectories, *self.group_by)

    @cached_property
    def table(self) -> PairTable:
        lengths = np.array([len(tools) for tools in self.tools])
        ends = np.concatenate([np.column_stack(np.triu_indices(n, 1)) for n in lengths])
        trajectory = np.repeat(np.arange(len(lengths)), lengths * (lengths - 1) // 2)
        numbers = (np.cumsum(lengths) - lengths)[trajectory, None] + ends
        hops = map(hop_counts, lengths, self.graphs)
        table = PairTable(
            trajectory=trajectory,
            group=self.groups[trajectory],
            i=ends[:, 0],
            j=ends[:, 1],
            length=lengths[trajectory],
            rows=np.searchsorted(self.stored, numbers),
            tools=np.array([*chain(*self.tools)], dtype=object)[numbers],
            hops=np.concatenate([square[np.triu_indices(len(square), 1)] for square in hops]),
        )
        return table.select(
            np.isin(numbers[:, 0], self.stored) & np.isin(numbers[:, 1], self.stored)
        )
