"""Features that depend on both calls at once, and rules of thumb to set beside them.

Vectors are standardised over all calls, which takes no label.
"""

from collections.abc import Callable

import numpy as np
import torch

from edgeprobe.graphs.pairs import PairTable
from edgeprobe.probes.features import Columns, columns_of, standardised
from edgeprobe.probes.low_rank import leading_directions
from edgeprobe.probes.operands import Dense
from edgeprobe.utils.arrays import Floats, Ints

RANK = 32
# The components are sought among so many directions, after so many passes over the vectors.
_DIRECTIONS, _PASSES = 144, 6
_ROWS = 4096


def product(sources: Floats, targets: Floats, pairs: Ints) -> list[Columns]:
    """Return the features [H_i ; H_j ; H_i ⊙ H_j]."""
    i, j = pairs.T
    left, right = _of_both(standardised, sources, targets)
    both = left[i]
    # A few rows at a time, since a second array of all pairs may take a gigabyte.
    for rows in np.array_split(np.arange(len(pairs)), len(pairs) // _ROWS + 1):
        both[rows] *= right[j[rows]]
    return [columns_of(sources, i), columns_of(targets, j), columns_of(both)]


def bilinear(sources: Floats, targets: Floats, pairs: Ints) -> list[Columns]:
    """Return features for H_iᵀ W H_j, on the two sides' leading principal components."""
    left, right = _of_both(_components, sources, targets)
    outer = left[pairs[:, 0], :, None] * right[pairs[:, 1], None]
    return [columns_of(outer.reshape(len(pairs), -1))]


def _of_both(
    change: Callable[[Floats], Floats], sources: Floats, targets: Floats
) -> tuple[Floats, Floats]:
    changed = change(sources)
    return changed, changed if targets is sources else change(targets)


def _components(vectors: Floats) -> Floats:
    scaled = Dense(torch.from_numpy(standardised(vectors)))
    reduced = scaled.times(leading_directions(scaled, _DIRECTIONS, _PASSES))
    directions, sizes, _ = torch.linalg.svd(reduced, full_matrices=False)
    components: Floats = (directions[:, :RANK] * (sizes[:RANK] > 1e-4 * sizes[0])).numpy()
    return components


def most_recent(table: PairTable) -> Floats:
    return (table.i - table.j).astype(float)


def first_feeds_first(table: PairTable) -> Floats:
    """Score by the rule that the k-th call of one tool feeds the k-th call of another."""
    ranks, codes = np.zeros(table.rows.shape), table.tool_codes()
    for rows in table.by_trajectory():
        _, first, calls = np.unique(table.rows[rows], return_index=True, return_inverse=True)
        tools = codes[rows].ravel()[first]
        ranks[rows] = np.tril(tools[:, None] == tools, -1).sum(1)[calls.reshape(-1, 2)]
    scores: Floats = -((ranks[:, 0] - ranks[:, 1]) ** 2)
    return scores
