"""The area under the ROC curve, plain or within strata. Ties count half."""

from collections.abc import Iterable
from typing import Final

import numpy as np
from scipy.sparse import csr_array, vstack

from edgeprobe.utils.arrays import Bools, Floats, Ints

_CELLS_A_ROW = 40
_SIDES: Final = ("left", "right")


def auroc(labels: Bools, scores: Floats, strata: Ints | None = None) -> float:
    """Return the AUROC, comparing only within `strata`. NaN if no two rows can be compared."""
    if strata is not None:
        rows = _comparable(labels, strata)
        labels, scores, strata = labels[rows], scores[rows], strata[rows]
    keys = scores if strata is None else _keys(scores, strata)[0]
    # A search for values in order is several times as fast.
    negatives, positives = np.sort(keys[~labels]), np.sort(keys[labels])
    wins = sum(negatives.searchsorted(positives, side).sum() for side in _SIDES) / 2
    comparisons = np.float64(len(negatives) * len(positives))
    if strata is not None:
        no, yes = (np.bincount(strata, side) for side in (~labels, labels))
        # Each positive has also beaten all negatives of the earlier strata.
        wins, comparisons = wins - (yes * (no.cumsum() - no)).sum(), (yes * no).sum()
    return float(wins / comparisons) if comparisons else np.nan


def wins_of_positives(labels: Bools, scores: Floats, strata: Ints | None) -> Floats:
    """Count each positive's wins over negatives, and its comparisons: (2, positives)."""
    _, (first, tied, above, end) = _among_negatives(labels, *_keys(scores, strata))
    return np.array([(tied + above) / 2 - first, end - first])


def weighted_wins(
    labels: Bools, scores: Floats, strata: Ints | None, groups: Ints, weights: Floats
) -> Floats:
    """Count wins and comparisons under each weighting of the groups: (2, weightings)."""
    if strata is not None:
        rows = _comparable(labels, strata)
        labels, scores, strata, groups = labels[rows], scores[rows], strata[rows], groups[rows]
    if labels.all() or not labels.any():
        return np.zeros((2, len(weights)))
    present, groups = np.unique(groups, return_inverse=True)
    weights = weights if len(present) == weights.shape[1] else weights.take(present, axis=1)
    keys, floors = _keys(scores, strata)
    # A table of group against group is the faster way, until it outgrows the rows.
    count = _by_table if weights.shape[1] ** 2 < _CELLS_A_ROW * len(keys) else _by_running_sums
    return count(labels, keys, floors, groups, weights)


def _comparable(labels: Bools, strata: Ints) -> Ints:
    """Return the rows whose stratum has both classes. With many tools, those are few."""
    positives, rows = np.bincount(strata, labels), np.bincount(strata)
    return np.flatnonzero(((positives > 0) & (positives < rows))[strata])


def _by_table(labels: Bools, keys: Ints, floors: Ints, groups: Ints, weights: Floats) -> Floats:
    order, marks = _among_negatives(labels, keys, floors)
    count = weights.shape[1]
    picks = _picks(groups[labels], marks, count, len(order) + 1)
    table = np.empty((2 * count, count))
    for some in np.array_split(np.arange(count), -(-count // 128)):
        sums = np.zeros((len(order) + 1, len(some)), np.int32)
        np.cumsum(groups[order, None] == some, axis=0, out=sums[1:])
        table[:, some] = picks @ sums
    totals: Floats = ((weights @ table.reshape(2, count, count)) * weights).sum(-1)
    return totals


def _among_negatives(labels: Bools, keys: Ints, floors: Ints) -> tuple[Ints, list[Ints]]:
    """Return the negatives in order, and four places among them for each positive.

    Those are where its stratum begins, its ties begin, its ties end and its stratum ends.
    """
    order = np.flatnonzero(~labels)[np.argsort(keys[~labels])]
    marks = floors[labels], keys[labels], keys[labels] + 1, floors[labels] + len(keys)
    return order, [np.searchsorted(keys[order], mark) for mark in marks]


def _by_running_sums(
    labels: Bools, keys: Ints, floors: Ints, groups: Ints, weights: Floats
) -> Floats:
    order, marks = _among_negatives(labels, keys, floors)
    # Sums are wanted only at the marks, so the negatives between two marks are added up first.
    places, marked = np.unique(marks, return_inverse=True)
    runs = np.searchsorted(places, np.arange(len(order)), "right")
    in_runs = csr_array(
        (np.ones(len(order)), (runs, groups[order])), (len(places) + 1, weights.shape[1])
    )
    picks, sums = _picks(groups[labels], marked, weights.shape[1], len(places) + 1), []
    for some in np.array_split(weights, -(-len(weights) // 16)):
        by_group = some.T.copy()
        counts = picks @ np.cumsum(in_runs @ by_group, axis=0)
        sums.append((counts.reshape(2, *by_group.shape) * by_group).sum(1))
    return np.hstack(sums)


def _picks(owners: Ints, marks: Iterable[Ints], groups: int, places: int) -> csr_array:
    """Return the map from running sums of negatives to each group's wins, and then comparisons."""
    first, tied, above, end = (
        csr_array((np.ones(len(owners)), (owners, mark)), (groups, places)) for mark in marks
    )
    return vstack([(tied + above) / 2 - first, end - first], format="csr")


def _keys(scores: Floats, strata: Ints | None) -> tuple[Ints, Ints]:
    """Return integers that sort by stratum and then score, and each stratum's least one."""
    floors = np.zeros(len(scores), np.int64) if strata is None else strata * len(scores)
    return floors + np.unique(scores, return_inverse=True)[1], floors
