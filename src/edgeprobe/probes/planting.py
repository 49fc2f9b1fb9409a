"""A signal of known size, added to a scorer's own features to learn what a run can see."""

import numpy as np
from scipy.optimize import brentq

from edgeprobe.probes.features import Columns, Features, standardised
from edgeprobe.stats.stacking import best_forecast, bits
from edgeprobe.utils.arrays import Bools, Floats, Ints

# At this ratio of signal to noise, the noise hardly matters.
_CLEAREST = 50.0
_SAMPLED_ROWS = 1000


def planted_signal(
    labels: Bools, baseline: Floats, ends: Ints, share: float, rng: np.random.Generator
) -> Floats | None:
    """Return standardised columns that remove this share of a baseline's log-loss, if any can.

    Args:
        baseline: (pairs,), calibrated logits.
        ends: (pairs, k), what each pair's features are read from: its two calls, or itself. Each
            gets one number, the share of its pairs that are positive, with noise added.
    """
    shares = [(np.bincount(end, labels) / np.bincount(end).clip(1))[end] for end in ends.T]
    signal = np.column_stack(shares)
    noise = np.column_stack([rng.standard_normal(end.max() + 1)[end] for end in ends.T])
    before = bits(labels, best_forecast(labels, baseline[:, None])).mean()

    def columns(clarity: float) -> Floats:
        return standardised(clarity * signal + noise)

    def excess(clarity: float) -> float:
        after = bits(labels, best_forecast(labels, np.column_stack([baseline, columns(clarity)])))
        return float(1 - after.mean() / before - share)

    if excess(_CLEAREST) <= 0:
        return None
    return columns(0 if excess(0) >= 0 else brentq(excess, 0, _CLEAREST, rtol=0.01))


def typical_variance(features: Features) -> float:
    """Return the variance along a typical direction of these features, once standardised.

    Half of all their variance lies in stronger directions. It is about 1 for independent noise.
    """
    widest = max(features, key=lambda part: part.values.size).values
    rows = standardised(widest[:: -(-len(widest) // _SAMPLED_ROWS)])
    gram = rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows
    variances = np.linalg.eigvalsh(gram / len(rows))[::-1]
    so_far = np.cumsum(variances)
    return max(float(variances[np.argmax(so_far >= so_far[-1] / 2)]), 1.0)


def as_features(signal: Floats, ends: Ints, C: float) -> list[Columns]:
    """Return each column as a part with this inverse penalty, and one row for each of its ends."""
    parts = []
    for column, end in zip(signal.T, ends.T, strict=True):
        _, first, index = np.unique(end, return_index=True, return_inverse=True)
        parts.append(Columns(column[first, None], index, C))
    return parts
