"""Intervals over groups: BCa, widened for what the folds share (docs/research/method.md)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from edgeprobe.results.estimates import LEVEL, Difference, Interval, Score
from edgeprobe.stats.auroc import auroc, weighted_wins, wins_of_positives
from edgeprobe.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Scores:
    """Out-of-fold scores, one a row."""

    values: Floats
    # The groups are also dealt into inner folds. `inner[r, h]` scores row r by a probe that saw
    # neither r's fold nor fold h; it is NaN for r's own fold.
    inner: Floats | None = None


@dataclass(frozen=True)
class Draws:
    """A statistic on the data, on each resample, and with each group left out."""

    point: float
    resampled: Floats
    jackknife: Floats
    # [g, h]: the statistic when inner fold g is scored without training on inner fold h.
    cross_fold: Floats
    # How many groups bear on the statistic.
    groups: int = 0

    def __sub__(self, other: "Draws") -> "Draws":
        """Return the paired difference. Both must come from one `Bootstrap`."""
        parts = zip(list(vars(self).values())[:4], vars(other).values(), strict=False)
        return Draws(*(a - b for a, b in parts))

    def bca(self) -> Interval:
        places = self._corrected(ndtri([LEVEL / 2, 1 - LEVEL / 2]))
        low, high = np.quantile(_finite(self.resampled), ndtr(places)).tolist()
        return low, high

    def interval(self, level: float = LEVEL) -> Interval:
        low, high = self._intervals(np.array([level]))[0].tolist()
        return low, high

    def score(self) -> Score:
        return Score(auroc=self.point, ci=self.simultaneous(1), ci_paper=self.bca())

    def simultaneous(self, count: int) -> Interval:
        """Return the interval of a share, which holds for `count` of them at once (Bonferroni)."""
        low, high = self.interval(level := LEVEL / count)
        if low == high and self.point in (0, 1):
            # With no error to resample, bound the share of groups that could have one, exactly.
            unseen = 1 - (level / 2) ** (1 / max(self.groups, 1))
            low, high = low - unseen, high + unseen
        return max(low, 0.0), min(high, 1.0)

    def estimate(self) -> tuple[float | None, Interval | None]:
        return (None, None) if np.isnan(self.point) else (self.point, self.score()["ci"])

    def minus(self, other: "Draws") -> Difference:
        gap = self - other
        low, high = gap.interval()
        return Difference(
            delta=gap.point,
            ci=(max(low, -1.0), min(high, 1.0)),
            ci_paper=gap.bca(),
            p_not_positive=float((_finite(gap.resampled) <= 0).mean()),
            p=gap._p(),
        )

    def _p(self) -> float:
        """Return the least level, in thousandths, at which the interval excludes zero."""
        levels = np.arange(1, 1001) / 1000
        low, high = self._intervals(levels).T
        excludes = (low > 0) | (high < 0)
        # With great skew the intervals need not nest, so the side of 0.05 is settled first.
        side = (levels <= LEVEL) == excludes[levels == LEVEL]
        return float(levels[excludes & side].min(initial=1))

    def _corrected(self, z: Floats) -> Floats:
        """Shift normal quantiles for the resamples' bias and skew, as BCa does."""
        draws, jackknife = _finite(self.resampled), _finite(self.jackknife)
        below = ((draws < self.point).mean() + (draws <= self.point).mean()) / 2
        bias = ndtri(np.clip(below, 1 / (len(draws) + 1), len(draws) / (len(draws) + 1)))
        pull = jackknife.mean() - jackknife if len(jackknife) else jackknife
        skew = (pull**3).sum() / (6 * (pull**2).sum() ** 1.5) if np.ptp(pull) > 1e-12 else 0.0
        # BCa's formula has a pole, which the far quantiles of few groups would reach.
        places: Floats = bias + (bias + z) / np.maximum(1 - skew * (bias + z), 0.5)
        return places

    def _intervals(self, levels: Floats) -> Floats:
        """Return BCa intervals, (levels, 2), widened for two things that make them too short.

        With few groups, the bootstrap understates the variance and ignores its uncertainty. And
        resampling fixed scores misses that each group also trained the others' probes.
        """
        draws, jackknife = _finite(self.resampled), _finite(self.jackknife)
        if (seen := float(draws.var())) < 1e-24 or len(jackknife) < 2:
            return np.tile(self.bca(), (len(levels), 1))
        variance = max(seen, (len(jackknife) - 1) * float(jackknife.var()))
        variance += max(_fold_covariance(self.cross_fold), 0)
        t = stdtrit(self._freedom, np.column_stack([levels / 2, 1 - levels / 2]))
        return _quantiles(draws, self._corrected(t * (variance / seen) ** 0.5))

    @property
    def _freedom(self) -> float:
        """Satterthwaite's degrees of freedom, which are few where a few groups set the variance."""
        jackknife = _finite(self.jackknife)
        most = max(len(jackknife) - 1, 1)
        if len(jackknife) < 2 or np.ptp(jackknife) < 1e-12:
            return most
        squares = (jackknife - jackknife.mean()) ** 2
        return float(min(most, 3 * squares.sum() ** 2 / (squares**2).sum()))


class Bootstrap:
    """One set of resamples of the groups, so that any two statistics are paired."""

    def __init__(self, groups: Ints, inner_folds: Ints, resamples: int, seed: int) -> None:
        names, self._groups = np.unique(groups, return_inverse=True)
        self._inner_folds, self._count = inner_folds, len(names)
        chances = np.full(self._count, 1 / self._count)
        counts = np.random.default_rng(seed).multinomial(self._count, chances, resamples)
        self._weights = counts.astype(np.float64)

    def auroc(
        self, labels: Bools, scores: Scores, rows: Bools | None = None, strata: Ints | None = None
    ) -> Draws:
        rows = np.ones(len(labels), bool) if rows is None else rows
        labels, strata = labels[rows], None if strata is None else strata[rows]
        values, owners = scores.values[rows], self._groups[rows]

        def by_group(side: Bools, ranked: Floats, within: Ints | None) -> Floats:
            counts = wins_of_positives(side, ranked, within)
            return np.array([np.bincount(owners[side], part, self._count) for part in counts])

        # Without a group go its positives' comparisons and its negatives', which overlap.
        sides = by_group(labels, values, strata), by_group(~labels, -values, strata)
        alike = owners if strata is None else strata * self._count + owners
        totals = sides[0].sum(1)
        without = totals[:, None] - sides[0] - sides[1] + by_group(labels, values, alike)
        resampled = weighted_wins(labels, values, strata, owners, self._weights)
        cross_fold = self._cross_fold(
            scores, lambda s: auroc(labels, s[rows], strata), np.nanmedian
        )
        with np.errstate(invalid="ignore"):
            point = float(totals[0] / totals[1])
            shares = resampled[0] / resampled[1], without[0] / without[1]
        # Each comparison has a positive and a negative, so the rarer side counts.
        groups = min(np.count_nonzero(side[1]) for side in sides)
        return Draws(point, *shares, cross_fold, int(groups))

    def mean(self, outcomes: Callable[[Floats], Floats], rows: Ints, scores: Scores) -> Draws:
        """Resample the mean of `outcomes(scores)`, which has one value for each of `rows`."""
        values, groups = outcomes(scores.values), self._groups[rows]
        sums, counts = (np.bincount(groups, w, self._count) for w in (values, None))
        # A mean of probes keeps a sum f(i) + g(j) a sum, where a median would not.
        cross_fold = self._cross_fold(scores, lambda s: outcomes(s).mean(), np.nanmean)
        with np.errstate(invalid="ignore"):
            resampled = (self._weights @ sums) / (self._weights @ counts)
            without = (sums.sum() - sums) / (counts.sum() - counts)
        return Draws(float(values.mean()), resampled, without, cross_fold, len(set(groups)))

    def _cross_fold(
        self, scores: Scores, statistic: Callable[[Floats], float], centre: Callable[..., Floats]
    ) -> Floats:
        size = int(self._inner_folds.max()) + 1
        cross_fold = np.zeros((size, size))
        if (inner := scores.inner) is not None:
            usual = centre(inner, axis=1)
            for g, h in zip(*np.nonzero(~np.eye(size, dtype=bool)), strict=True):
                cross_fold[g, h] = statistic(np.where(self._inner_folds == g, inner[:, h], usual))
        return cross_fold


def _quantiles(draws: Floats, z: Floats) -> Floats:
    """Return the quantiles at normal scores `z`. Past the last draws, a tail goes straight on."""
    last = max(float(ndtri(1 - 5 / max(len(draws), 10))), 1)
    within, side = np.clip(z, -last, last), np.sign(z)
    ends, inner = (np.quantile(draws, ndtr(at)) for at in (within, within - side))
    quantiles: Floats = ends + np.abs(z - within) * (ends - inner)
    return quantiles


def _finite(values: Floats) -> Floats:
    """Drop the resamples that hold one class only, and so have no AUROC."""
    return values[np.isfinite(values)]


def _fold_covariance(cross_fold: Floats) -> float:
    """Return Σ b[g, h] · b[h, g], where b is `cross_fold` less its row and column effects."""
    size = len(cross_fold)
    if size < 4:
        return 0.0
    off = ~np.eye(size, dtype=bool)
    even, odd = (cross_fold + cross_fold.T) / 2, (cross_fold - cross_fold.T) / 2
    even_rows, odd_rows = even.sum(1) / (size - 2), odd.sum(1) / size
    even = even - even_rows[:, None] - even_rows + even_rows.sum() / (size - 1)
    odd = odd - odd_rows[:, None] + odd_rows
    # Restore the degrees of freedom that centring took, and the pairs of groups inside a fold.
    total = (even[off] ** 2).sum() * (size - 1) / (size - 3) - (odd**2).sum() * size / (size - 2)
    return float(total * size / (size - 1))
