"""A part's values, ready for many products. Those of indicators skip the zeros."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from edgeprobe.probes.matrices import product, transposed

# Values are sparse if they have so many cells, and at most this share is above its column's least.
_FEWEST_CELLS, _MOST_SHARE = 1 << 16, 0.05
_SAMPLED_ROWS = 64


class Dense:
    def __init__(self, values: Tensor) -> None:
        self.values = values

    def times(self, weights: Tensor) -> Tensor:
        return product(self.values, weights)

    def transposed_times(self, errors: Tensor) -> Tensor:
        return product(self._transposed, errors)

    @cached_property
    def _transposed(self) -> Tensor:
        return transposed(self.values)


class Sparse:
    """Centring has moved each column's zeros to its least value, which is therefore kept apart."""

    def __init__(self, values: Tensor) -> None:
        self.values, self._least = values, values.amin(0)
        rows, columns = (values > self._least).nonzero().T
        above = values[rows, columns] - self._least[columns]
        self._by_row = _Bags(rows, columns, above, len(values))
        self._by_column = _Bags(columns, rows, above, values.shape[1])

    def times(self, weights: Tensor) -> Tensor:
        return self._by_row.times(weights).add_(self._least @ weights)

    def transposed_times(self, errors: Tensor) -> Tensor:
        return self._by_column.times(errors).addr_(self._least, errors.sum(0))


Operand = Dense | Sparse


def operand(values: Tensor) -> Operand:
    return Sparse(values) if is_sparse(values) else Dense(values)


def is_sparse(values: Tensor) -> bool:
    if values.numel() < _FEWEST_CELLS:
        return False
    # A few rows rule out most values, without a pass over them all.
    sample = values[:: max(1, len(values) // _SAMPLED_ROWS)]
    return all(
        (rows > rows.amin(0)).count_nonzero() <= _MOST_SHARE * rows.numel()
        for rows in (sample, values)
    )


class _Bags:
    """A sparse matrix of so many rows, from its cells."""

    def __init__(self, rows: Tensor, columns: Tensor, cells: Tensor, count: int) -> None:
        ordered, order = rows.sort(stable=True)
        self._columns, self._cells = columns[order], cells[order]
        self._starts = torch.searchsorted(ordered, torch.arange(count, device=rows.device))

    def times(self, matrix: Tensor) -> Tensor:
        return embedding_bag(
            self._columns,
            matrix.contiguous(),
            self._starts,
            mode="sum",
            per_sample_weights=self._cells,
        )
