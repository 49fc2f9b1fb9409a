"""Standardising the features on a fold's training rows, in the cheapest exact form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from edgeprobe.probes.design import Design
from edgeprobe.probes.features import ROUNDING, Columns, Features, is_constant
from edgeprobe.probes.matrices import product

# So many values at a time are taken to float64.
_CHUNK = 1 << 22
# Past this change in a feature's variance, float32 is too coarse to update a Gram matrix.
_MOST_CHANGE = 20


@dataclass(frozen=True)
class Moments:
    """Each is (features, folds), over all parts. A variance of zero means constant."""

    mean: Tensor
    variance: Tensor

    def of(self, folds: list[int]) -> "Moments":
        return Moments(self.mean[:, folds], self.variance[:, folds])


class Scaler:
    def __init__(self, features: Features, C: float, device: torch.device) -> None:
        self.C, self._device = C, device
        self.features = [part for part in features if not is_constant(part.values)]
        self._parts = [_ScaledColumns(part, C, device) for part in self.features]

    @property
    def is_empty(self) -> bool:
        return not self._parts

    def moments(self, train: Tensor) -> Moments:
        """Return each feature's mean and variance under masks of shape (rows, folds)."""
        means, variances = zip(*(part.moments(train) for part in self._parts), strict=True)
        return Moments(torch.cat(means), torch.cat(variances))

    def design(self, fold: Moments, *, compact: bool) -> tuple[Design, Tensor]:
        """Return the design as scaled on one fold, and each weight's penalty.

        A penalised fit depends on a part only through its Gram matrix. So `compact` replaces a
        part that is wider than long by a square root of that matrix.
        """
        widths = [part.values.shape[1] for part in self._parts]
        means, variances = fold.mean[:, 0].split(widths), fold.variance[:, 0].split(widths)
        values, penalties = [], []
        for part, mean, variance in zip(self._parts, means, variances, strict=True):
            is_wide = compact and len(mean) > len(part.values)
            values.append(part.root(mean, variance) if is_wide else part.scaled(mean, variance))
            penalties += [1 / part.C] * values[-1].shape[1]
        penalty = torch.tensor([*penalties, 0], dtype=torch.float32, device=self._device)
        return Design(values, [part.index for part in self._parts]), penalty[:, None]


class _ScaledColumns:
    def __init__(self, part: Columns, C: float, device: torch.device) -> None:
        # On a CPU this shares the array's memory.
        self.values = torch.as_tensor(np.require(part.values, None, ["C", "W"]), device=device)
        self.index = torch.tensor(part.index, dtype=torch.long, device=device)
        self.C, self._is_scaled = part.unscaled_C or C, not part.unscaled_C

    def moments(self, train: Tensor) -> tuple[Tensor, Tensor]:
        counts = train.new_zeros(len(self.values), train.shape[1], dtype=torch.float64)
        counts.index_add_(0, self.index, train.double())
        shares = counts / counts.sum(0)
        parts = []
        for columns in self.values.split(max(1, _CHUNK // len(self.values)), dim=1):
            exact = columns.double().T
            parts.append((exact @ shares, exact.square() @ shares))
        mean, square = map(torch.cat, zip(*parts, strict=True))
        variance = square - mean.square()
        varies = variance > (ROUNDING * mean).square()
        return mean, torch.where(varies, variance, 0) if self._is_scaled else varies.double()

    def scaled(self, mean: Tensor, variance: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        scale, step = torch.where(variance > 0, variance.rsqrt(), 0), max(1, _CHUNK // len(mean))
        scaled = torch.empty_like(self.values, dtype=dtype)
        for rows, out in zip(self.values.split(step), scaled.split(step), strict=True):
            out.copy_((rows - mean).mul_(scale))
        return scaled

    def root(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Return a square matrix with the Gram matrix of `scaled`, but for a shift of the mean.

        With X = LQ on all rows, a fold's scaling D gives X D Xᵀ = L (I + Q (D − I) Qᵀ) Lᵀ. The
        middle is close to the identity, so float32 will do. The intercept takes up the mean.
        """
        overall, lower, basis = self._factors
        change = torch.where(overall > 0, overall / variance, 1 + (variance > 0) * _MOST_CHANGE)
        if change.log().abs().max() >= torch.tensor(_MOST_CHANGE).log():
            return _gram_root(self.scaled(mean, variance, torch.float64)).float()
        middle = product(basis * (change - 1).float(), basis.T)
        middle.diagonal().add_(1)
        return product(lower, torch.linalg.cholesky(middle))

    @cached_property
    def _factors(self) -> tuple[Tensor, Tensor, Tensor]:
        """The variances over all rows, and L and Q."""
        every = torch.ones(len(self.index), 1, dtype=torch.bool, device=self.index.device)
        mean, variance = (moment[:, 0] for moment in self.moments(every))
        scaled = self.scaled(mean, variance, torch.float64)
        lower = _gram_root(scaled)
        basis = torch.linalg.solve_triangular(lower, scaled, upper=False)
        return variance, lower.float().contiguous(), basis.float().contiguous()


def _gram_root(scaled: Tensor) -> Tensor:
    gram = scaled @ scaled.T
    gram.diagonal().mul_(1 + 1e-9).add_(1e-30)
    root: Tensor = torch.linalg.cholesky(gram)
    return root
