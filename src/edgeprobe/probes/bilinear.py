"""A low-rank bilinear probe between an output's residuals and a later call's arguments'.

It scores a pair by outputᵀ W argument. W is confined to the vectors' leading principal
components, which take no label, so the probe stays a logistic regression on a few features.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import qr, svd

from edgeprobe.probes.baselines import lightly_penalised
from edgeprobe.probes.features import Columns, columns_of, standardised
from edgeprobe.utils.arrays import Floats, Ints

# W is a multiple of the identity on so many whitened components, and free on the first few.
MATCHED_RANK, FREE_RANK = 256, 8


def bilinear_features(
    layers: Iterable[tuple[Floats, Floats]], owners: Ints, pairs: Ints
) -> list[Columns]:
    """Return the probe's input, with a W of its own for each layer.

    Args:
        layers: Each layer's vectors of outputs, (calls, d), and of argument values, (values, d).
        owners: (values,), the call that each value belongs to, in ascending order.
        pairs: (pairs, 2), each pair's source and target call.
    """
    # A couple is a pair with one of its target's values.
    firsts, afters = (np.searchsorted(owners, pairs[:, 1], side) for side in ("left", "right"))
    counts = afters - firsts
    starts, pair_of = np.cumsum(counts) - counts, np.repeat(np.arange(len(pairs)), counts)
    value_of = np.arange(counts.sum()) - starts[pair_of] + firsts[pair_of]

    matches, products = [], []
    for outputs, arguments in layers:
        outputs, arguments = standardised(outputs), standardised(arguments)
        shared = whitened(np.vstack([outputs, arguments]), MATCHED_RANK)
        shared /= np.maximum(np.linalg.norm(shared, axis=1, keepdims=True), 1e-6)
        cosines = _dots(shared, pairs[pair_of, 0], len(outputs) + value_of)
        # One argument is enough for an edge. And a value has one source, the best of its rivals.
        best = np.full(len(arguments), -np.inf)
        np.maximum.at(best, value_of, cosines)
        matches += [np.maximum.reduceat(c, starts) for c in (cosines, cosines - best[value_of])]

        left, right = (_with_ones(whitened(side, FREE_RANK)) for side in (outputs, arguments))
        right = np.add.reduceat(right[value_of], starts) / counts[:, None]
        products.append((left[pairs[:, 0], :, None] * right[:, None]).reshape(len(pairs), -1))
    return [
        columns_of(np.hstack(products, dtype=np.float32)),
        lightly_penalised(np.column_stack(matches)),
    ]


def whitened(centred: Floats, rank: int) -> Floats:
    """Return the rows' leading principal components, each with a variance of 1.

    A randomised range finder (Halko et al., 2011) makes this cheap for wide vectors.
    """
    size = min(rank + 16, *centred.shape)
    sketch = centred @ np.random.default_rng(0).standard_normal((centred.shape[1], size), "f")
    for _ in range(2):
        sketch = centred @ (centred.T @ qr(sketch, mode="economic")[0])
    basis = qr(sketch, mode="economic")[0]
    turn, sizes, _ = svd(basis.T @ centred, full_matrices=False)
    is_real = sizes[:rank] > 1e-4 * sizes[0]
    components: Floats = basis @ turn[:, :rank] * is_real * np.float32(len(centred) ** 0.5)
    return components


def _dots(vectors: Floats, left: Ints, right: Ints) -> Floats:
    parts = np.array_split(np.arange(len(left)), len(left) // 8192 + 1)
    return np.concatenate([np.vecdot(vectors[left[part]], vectors[right[part]]) for part in parts])


def _with_ones(components: Floats) -> Floats:
    """Add a constant, so that the products also hold each side on its own."""
    return np.column_stack([components, np.ones(len(components), np.float32)])
