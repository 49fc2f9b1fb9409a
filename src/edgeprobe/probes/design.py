"""The design matrix of one or more folds, never written out row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from edgeprobe.probes.matrices import product
from edgeprobe.probes.operands import Operand, Sparse, operand

# The Hessian is added up over so many rows at a time, which bounds its working memory.
_CHUNK_ROWS = 4096
# Narrower strips of a symmetric product would waste less, but run below full speed.
_STRIP = 768


@dataclass(frozen=True)
class Design:
    """Row r is the concatenation of `values[b][index[b][r]]`, and then a 1 for the intercept."""

    values: Sequence[Tensor]
    index: Sequence[Tensor]

    def take(self, rows: Tensor) -> "Design":
        """Keep these rows, whose numbers ascend."""
        if len(rows) == len(self.index[0]):
            return self
        return Design(self.values, [index[rows] for index in self.index])

    def rows(self, chosen: Tensor | slice) -> Tensor:
        """Write out some rows, without the intercept's 1."""
        parts = zip(self.values, self.index, strict=True)
        return torch.cat([values.index_select(0, index[chosen]) for values, index in parts], dim=1)

    def logits(self, weights: Tensor) -> Tensor:
        *parts, intercept = weights.split(self.widths)
        scores = (values.times(part) for values, part in zip(self.operands, parts, strict=True))
        return embedding_bag(self._places, torch.cat([*scores, intercept]), mode="sum")

    def gradient(self, errors: Tensor) -> Tensor:
        """Apply the transpose of `logits`."""
        parts = [self._pull_back(b, errors) for b in range(len(self.values))]
        return torch.cat([*parts, errors.sum(0, keepdim=True)])

    def hessian(self, curvature: Tensor) -> Tensor:
        """Return the Hessian's lower triangle, which is all that a Cholesky factorisation reads."""
        hessian = curvature.new_zeros(sum(self.widths), sum(self.widths))
        cells = [strip.split(self.widths, dim=1) for strip in hessian.split(self.widths)]
        # A product over sparse values costs next to nothing.
        lengths = [0 if isinstance(part, Sparse) else len(part.values) for part in self.operands]
        for a, b in combinations_with_replacement(range(len(self.values)), 2):
            # The product runs over one part's values, so that should be the shorter part.
            is_b_shorter = lengths[b] <= lengths[a]
            short, long, cell = (b, a, cells[b][a]) if is_b_shorter else (a, b, cells[b][a].T)
            if not lengths[short]:
                mixed = self._mixed(long, curvature, *self._bags[short])
                cell.add_(self.operands[short].transposed_times(mixed))
                continue
            for own, rows, starts in self._chunks(short):
                mixed = self._mixed(long, curvature, rows, starts)
                if a == b:
                    _add_lower_triangle_(cell, own, mixed)
                else:
                    cell.add_(product(own.T, mixed))
        hessian[-1] = self.gradient(curvature[:, None])[:, 0]
        return hessian

    def _mixed(self, b: int, curvature: Tensor, rows: Tensor, starts: Tensor) -> Tensor:
        """Add up a part's values over each bag of rows, weighted by the rows' curvature."""
        index, weights = self.index[b][rows], curvature[rows]
        return embedding_bag(index, self.values[b], starts, mode="sum", per_sample_weights=weights)

    def _chunks(self, b: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield some of a part's values at a time, with their share of its `_bags`."""
        rows, starts = self._bags[b]
        for first in range(0, len(starts), _CHUNK_ROWS):
            last = first + _CHUNK_ROWS
            own = rows[starts[first] : starts[last] if last < len(starts) else None]
            yield self.values[b][first:last], own, starts[first:last] - starts[first]

    def _pull_back(self, b: int, errors: Tensor) -> Tensor:
        rows, starts = self._bags[b]
        return self.operands[b].transposed_times(embedding_bag(rows, errors, starts, mode="sum"))

    @cached_property
    def operands(self) -> list[Operand]:
        return [operand(values) for values in self.values]

    @cached_property
    def widths(self) -> list[int]:
        """Each part's width, and then the intercept's."""
        return [*(values.shape[1] for values in self.values), 1]

    @cached_property
    def _places(self) -> Tensor:
        """Each row's places among all parts' values laid end to end, of shape (rows, parts + 1)."""
        places, start = [], 0
        for values, index in zip(self.values, self.index, strict=True):
            places.append(index + start)
            start += len(values)
        return torch.stack([*places, torch.full_like(places[0], start)], dim=1)

    @cached_property
    def _bags(self) -> list[tuple[Tensor, Tensor]]:
        """Each part's rows in the order of their values, and where each value's rows begin."""
        bags = []
        for values, index in zip(self.values, self.index, strict=True):
            ordered, rows = index.sort(stable=True)
            every = torch.arange(len(values), device=index.device)
            bags.append((rows, torch.searchsorted(ordered, every)))
        return bags


def _add_lower_triangle_(square: Tensor, left: Tensor, right: Tensor) -> None:
    """Add leftᵀ · right in strips of rows, each of which ends at the diagonal."""
    for start in range(0, len(square), _STRIP):
        stop = start + _STRIP
        strip = product(left[:, start:stop].contiguous().T, right[:, :stop].contiguous())
        square[start:stop, :stop].add_(strip)
