"""Features that need no model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeprobe.graphs.pairs import PairTable
from edgeprobe.logs.trajectory import Trajectory
from edgeprobe.probes import text_features
from edgeprobe.probes.features import Columns, columns_of, standardised
from edgeprobe.utils.arrays import Floats, Ints

# Later places, and longer gaps, share one indicator.
_LAST_PLACE, _LONGEST_GAP = 15, 3
_INDICATOR_C, _LOOSE_C = 1.0, 10.0


def position(table: PairTable) -> list[Columns]:
    i, j, n = table.i, table.j, table.length
    return [columns_of(np.column_stack([i, j, j - i, n, j / n]))]


def scaffold(table: PairTable) -> list[Columns]:
    return [*position(table), indicators(table.group, *table.tool_codes().T, table.tool_pairs())]


def flexible_scaffold(table: PairTable) -> list[Columns]:
    """Return position and tool names as lightly penalised indicators, so the fit is non-linear.

    Wide vectors that merely repeat position and tool names beat the plain scaffold, because
    repeating a feature weakens its penalty and lets it bend. They do not beat this one.
    """
    source, target = table.tool_codes().T
    i, j = np.minimum(table.i, _LAST_PLACE), np.minimum(table.j, _LAST_PLACE)
    pair, gap = table.tool_pairs(), np.minimum(table.j - table.i, _LONGEST_GAP)
    crossed = [a * (_LAST_PLACE + 1) + b for a, b in ((source, i), (target, j), (pair, gap))]
    flags = indicators(table.group, source, target, pair, i, j, gap, *crossed)
    return [*position(table), Columns(flags.values, flags.index, _INDICATOR_C)]


def shape(table: PairTable, lengths: Floats) -> list[Columns]:
    """Return position, tool names and lengths: the baseline that the finding builds on."""
    return [*flexible_scaffold(table), lightly_penalised(lengths)]


def loose_tool_names(table: PairTable) -> Columns:
    """Return indicators of each call's tool that are hardly penalised."""
    return replace(indicators(table.group, *table.tool_codes().T), unscaled_C=_LOOSE_C)


def shape_of_calls(groups: Ints, places: Ints, tools: NDArray[np.str_]) -> list[Columns]:
    """Return each call's place in its trajectory and its tool, and the two crossed."""
    codes, place = np.unique(tools, return_inverse=True)[1], np.minimum(places, _LAST_PLACE)
    flags = indicators(groups, codes, place, codes * (_LAST_PLACE + 1) + place)
    return [columns_of(places[:, None].astype(float)), replace(flags, unscaled_C=_INDICATOR_C)]


def lightly_penalised(values: Floats) -> Columns:
    """Penalise a few columns as lightly as the indicators, or a wide scorer would outweigh them."""
    return replace(columns_of(standardised(values)), unscaled_C=_INDICATOR_C)


def surface(table: PairTable, trajectories: Sequence[Trajectory]) -> list[Columns]:
    names = indicators(table.group, *table.tool_codes().T)
    return [
        *position(table),
        names,
        columns_of(text_features.argument_overlap(table, trajectories)),
    ]


def indicators(groups: Ints, *factors: Ints) -> Columns:
    """Return one-hot columns, without levels seen in one group only, which can help no other.

    Rows that never train a probe have a negative group, and so do not count.
    """
    columns = []
    span = groups.max() + 1
    for factor in factors:
        codes = np.unique(factor, return_inverse=True)[1]
        seen_in = np.bincount(np.unique((codes * span + groups)[groups >= 0]) // span)
        columns.append(codes[:, None] == np.flatnonzero(seen_in > 1))
    return columns_of(np.hstack(columns, dtype=np.float32))
